"""`everclass benchmark`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from everclass.commands.output import AsJson, note, print_json, print_table, progress_bar, say
from everclass.parts import require
from everclass_core.errors import Invalid
from everclass_core.settings import GIB, load_settings
from everclass_training.learning.progress import Report
from everclass_training.recipes.recipe import load_recipe

if TYPE_CHECKING:
    from everclass_training.benchmark.results import OverSeeds, Results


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
    shots: Annotated[
        int | None, typer.Option(min=1, help="Give classes after the first step so many photos.")
    ] = None,
    burst: Annotated[
        bool, typer.Option(help="Take those photos from consecutive files, and not at random.")
    ] = False,
    epochs: Annotated[int | None, typer.Option(min=0, help="For every phase.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Leaves the class order alone.")] = None,
    seeds: Annotated[
        int, typer.Option(min=1, help="Run so many seeds, and give their mean and range.")
    ] = 1,
    score_every: Annotated[
        int, typer.Option(min=1, help="Score only every so many steps, and the last.")
    ] = 1,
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

    if burst and not shots:
        raise Invalid("bad_protocol", "Say with --shots how many photos a --burst has.")
    settings = load_settings()
    load_recipe(recipe)
    dataset = open_dataset(data, split, train_per_class, test_per_class)
    names = class_order(dataset.train, order, classes)
    groups = class_groups(len(names), base, increment)

    # torch loads only once the arguments are known to be good.
    from everclass_training.benchmark.results import OverSeeds
    from everclass_training.benchmark.run import Benchmark, run_benchmark
    from everclass_training.learning.device import choose_device

    device = choose_device(settings.device)
    fitted = fit_recipe(load_recipe(recipe, cuda=device.type == "cuda"), groups, epochs, seed)
    if (precision := fitted.backbone.as_exported.precision) != "float32":
        note(f"Nothing is exported here, so the scores are not those of {precision}.")
    plan = Benchmark(dataset, names, groups, fitted, shots, burst)
    out = out or Path("runs") / f"{data.resolve().name}-{fitted.name}-{plan.fingerprint()}"
    runs = []
    with progress_bar() as show:
        for number in range(fitted.seed, fitted.seed + seeds):
            prefix = f"seed {number}, " if seeds > 1 else ""
            results = run_benchmark(
                replace(plan, recipe=fitted.model_copy(update={"seed": number})),
                out / f"seed-{number}" if seeds > 1 else out,
                device,
                cache=cache or (out / "activations" if seeds > 1 else None),
                memory_budget=round(settings.memory_budget_gb * GIB),
                report_for_step=partial(_reporter, show, prefix, len(groups)),
                score_every=score_every,
            )
            runs.append(results)
    summary = OverSeeds.of(runs)
    if seeds > 1:
        (out / "results.json").write_text(summary.model_dump_json(indent=2), encoding="utf-8")
    if as_json:
        print_json(summary if seeds > 1 else results)
    else:
        for results in runs:
            _print_results(results)
        if seeds > 1:
            _print_summary(summary)
    note(f"Results and plots are in {out}")


def _reporter(show: Callable[[str, float], None], prefix: str, steps: int, step: int) -> Report:
    def report(stage: str, done: int, total: int, loss: float | None = None) -> None:
        show(f"{prefix}step {step + 1} of {steps}: {stage}", done / max(1, total))

    return report


def _print_results(results: "Results") -> None:
    def tenths(value: float | None) -> str:
        return "-" if value is None else f"{value:.1f}"

    print_table(
        ("classes", "accuracy", "old", "new", "images", "seconds", "learning", "peak MB", "phase"),
        (
            (
                step.classes,
                *map(tenths, (step.accuracy, step.old, step.new)),
                step.images,
                round(step.seconds),
                tenths(step.learning_seconds),
                step.peak_mb,
                step.plan.phase if step.plan else "whole",
            )
            for step in results.steps
        ),
    )
    say(
        f"average {results.average:.2f}, last {results.last:.2f}, "
        f"forgetting {results.forgetting:.2f} (percent, on {results.device})"
    )
    first, added = tenths(results.accuracy_matrix[-1][0]), tenths(results.steps[-1].added)
    say(f"at the end: the first step's classes {first}, added classes {added}")


def _print_summary(summary: "OverSeeds") -> None:
    spreads = summary.model_dump(exclude={"runs"})
    print_table(
        (f"over {len(summary.runs)} seeds", "mean", "lowest", "highest"),
        ((name.replace("_", " "), *spread.values()) for name, spread in spreads.items()),
    )
