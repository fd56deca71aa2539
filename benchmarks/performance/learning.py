"""What the last increment costs beside retraining, and what each recipe gives for its speed."""

import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from benchmarks.performance.instance import Instance, peak_mb, resident_mb, succeeded
from benchmarks.performance.load import Timings, load
from benchmarks.performance.plan import Plan, print_table
from everclass_core.folders import class_folders

_INCREMENT = 8
_RECIPES = ("default", "fast", str(Path(__file__).parents[1] / "recipes/default-182.toml"))


def run(plan: Plan) -> None:
    """The first recipe is the one that the others are compared with, and the one retrained."""
    recipes = plan.recipes or _RECIPES
    old, new = plan.order[:-_INCREMENT], plan.order[-_INCREMENT:]
    with ExitStack() as running:
        instances, right = {}, {}
        for recipe in recipes:
            name = Path(recipe).stem
            ours = instances[name] = running.enter_context(Instance(plan.scratch / name, recipe))
            ours.learn(plan.training_photos(old))
            photos = plan.training_photos(new)
            what = f"{len(new)} classes onto {len(old)}"
            right[name] = _step(plan, ours, f"`{name}`, {what}", ours.client.upload(photos).job)
        _compare(plan, instances, right)
        name, ours = next(iter(instances.items()))
        _step(plan, ours, f"`{name}`, retrained on all", ours.client.rebuild().id)


def _step(plan: Plan, ours: Instance, title: str, job: int) -> list[bool]:
    """Waits for the job, and returns whether each test photo is then classified rightly."""
    began = time.monotonic()
    with peak_mb(ours.worker()) as peak:
        succeeded(ours.client.wait(job))
    seconds = time.monotonic() - began
    right = [
        prediction.label == label
        for label, photos in class_folders(plan.data / "test").items()
        for prediction in ours.client.classify(*photos).predictions
    ]
    print(
        f"\n{title}: {seconds:.0f} s, at most {peak() / 1000:.2f} GB in the worker and its phase; "
        f"then {sum(right) / len(right):.2%} of {len(right)} test photos",
        flush=True,
    )
    return right


def _compare(plan: Plan, instances: dict[str, Instance], right: dict[str, list[bool]]) -> None:
    photos, timings = plan.photos(), defaultdict(Timings)
    for _ in range(plan.rounds):
        for name, ours in instances.items():
            for clients in (1, 8):
                timings[name, clients] += load(ours.target, photos, clients, plan.seconds)
    first, rows = next(iter(instances)), []
    for name, ours in instances.items():
        pairs = list(zip(right[first], right[name], strict=True))
        rate, p50 = timings[name, 8].rate, timings[name, 1].ms(50)
        rows.append(
            [
                f"`{name}`",
                f"{rate:.1f} ({rate / timings[first, 8].rate:.2f}×)",
                f"{p50:.1f} ({timings[first, 1].ms(50) / p50:.2f}×)",
                f"{sum(right[name]) / len(pairs):.2%}",
                f"{pairs.count((True, False))} / {pairs.count((False, True))}",
                f"{resident_mb(ours.service()):.0f}",
            ]
        )
    header = ["recipe", "a second, 8 clients", "p50 ms, 1 client", "test", "lost / gained", "MB"]
    print_table("Recipes side by side", header, rows)
