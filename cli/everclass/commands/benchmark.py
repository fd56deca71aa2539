"""`everclass benchmark`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from everclass.commands.output import AsJson, note, print_json, print_table, progress_bar
from everclass.parts import require
from everclass_core.settings import GIB, load_settings
from everclass_training.learning.progress import Report
from everclass_training.learning.recipes import load_recipe

if TYPE_CHECKING:
    from everclass_training.benchmark.results import Results


def benchmark(
    data: Annotated[
        Path,
        typer.Argument(
            exists=True,
            file_okay=False,
            help="train/ and test/ of class folders, or the files of CIFAR-100, MNIST, "
            "Fashion-MNIST or SVHN.",
        ),
    ],
    base: Annotated[int, typer.Option(help="Classes in the first step.")],
    increment: Annotated[int, typer.Option(min=1, help="Classes in each later step.")],
    recipe: Annotated[str, typer.Option(help="A built-in recipe or a TOML file.")] = "default",
    order: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Class names, one a line.")
    ] = None,
    classes: Annotated[int | None, typer.Option(min=2, help="Stop after so many.")] = None,
    epochs: Annotated[int | None, typer.Option(min=0, help="For every phase.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Leaves the class order alone.")] = None,
    split: Annotated[
        str | None, typer.Option(help="The folder to score on.", show_default="test, else val")
    ] = None,
    train_per_class: Annotated[int | None, typer.Option(min=1, help="Use only so many.")] = None,
    test_per_class: Annotated[int | None, typer.Option(min=1, help="Use only so many.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="For results and plots.", show_default="under runs/"),
    ] = None,
    cache: Annotated[
        Path | None, typer.Option(file_okay=False, help="Keep activations here for other runs.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run a class-incremental protocol without any server. Run it again to resume."""
    require("worker")
    from everclass_training.benchmark.datasets import open_dataset
    from everclass_training.benchmark.protocol import class_groups, class_order, fit_recipe

    settings = load_settings()
    load_recipe(recipe)
    dataset = open_dataset(data, split, train_per_class, test_per_class)
    names = class_order(dataset.train, order, classes)
    groups = class_groups(len(names), base, increment)

    # torch loads only once the arguments are known to be good.
    from everclass_training.benchmark.run import Benchmark, run_benchmark
    from everclass_training.learning.device import choose_device

    device = choose_device(settings.device)
    fitted = fit_recipe(load_recipe(recipe, cuda=device.type == "cuda"), groups, epochs, seed)
    if (precision := fitted.backbone.as_exported.precision) != "float32":
        note(f"Nothing is exported here, so the scores are not those of {precision}.")
    plan = Benchmark(dataset, names, groups, fitted)
    out = out or Path("runs") / f"{data.resolve().name}-{fitted.name}-{plan.fingerprint()}"
    with progress_bar() as show:

        def report_for_step(step: int) -> Report:
            heading = f"step {step + 1} of {len(groups)}"

            def report(stage: str, done: int, total: int, loss: float | None = None) -> None:
                show(f"{heading}: {stage}", done / max(1, total))

            return report

        results = run_benchmark(
            plan,
            out,
            device,
            cache=cache,
            memory_budget=round(settings.memory_budget_gb * GIB),
            report_for_step=report_for_step,
        )
    if as_json:
        print_json(results)
    else:
        _print_results(results)
    note(f"Results and plots are in {out}")


def _print_results(results: "Results") -> None:
    def percent(value: float | None) -> str:
        return "-" if value is None else f"{value:.1f}"

    print_table(
        ("classes", "accuracy", "old", "new", "images", "seconds"),
        (
            (s.classes, *map(percent, (s.accuracy, s.old, s.new)), s.images, round(s.seconds))
            for s in results.steps
        ),
    )
    print(
        f"average {results.average:.2f}, last {results.last:.2f}, "
        f"forgetting {results.forgetting:.2f} (percent, on {results.device})"
    )
