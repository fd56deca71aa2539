"""How long a first phase and a small increment take, in this checkout and in another.

Usage: python -m benchmarks.phase_times GROCERY OTHER_CHECKOUT
Each learns 10 classes from nothing, and then one class of 8 photos.
"""

import argparse
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from benchmarks.increments import come_to_rest
from benchmarks.performance.instance import Instance, succeeded
from benchmarks.performance.plan import Plan, print_table


def time_upload(ours: Instance, photos: Mapping[str, Path]) -> tuple[float, float, str]:
    """Seconds until the quick version and until the trained one, and the phase that was chosen."""
    come_to_rest(ours)
    began, quick = time.monotonic(), None
    number = ours.client.upload(photos).job
    assert number is not None
    while (job := ours.client.job(number)).state in ("waiting", "queued", "running"):
        if job.quick and quick is None:
            quick = time.monotonic() - began
        time.sleep(0.1)
    succeeded(job)
    return quick or 0, time.monotonic() - began, job.plan.phase if job.plan else "whole"


def measure(checkout: Path, plan: Plan, recipe: str, photos: int) -> dict[str, float]:
    def some(label: str, count: int) -> dict[str, Path]:
        return dict(list(plan.training_photos([label]).items())[:count])

    first = {name: file for label in plan.order[:10] for name, file in some(label, photos).items()}
    with tempfile.TemporaryDirectory() as folder, Instance(Path(folder), recipe, checkout) as ours:
        quick, trained, _ = time_upload(ours, first)
        _, increment, phase = time_upload(ours, some(plan.order[10], 8))
    print(f"{checkout}: the increment's phase was {phase}.", flush=True)
    return {
        f"{len(first)} photos of 10 classes, from upload to trained in": trained,
        "its phase alone": trained - quick,
        "one class of 8 photos, from upload to trained in": increment,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("other", type=Path)
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--photos", type=int, default=20, help="of each of the first classes")
    arguments = parser.parse_args()
    plan = Plan(arguments.data, Path(), rounds=1, seconds=0, recipes=None)
    theirs, ours = (
        measure(checkout, plan, arguments.recipe, arguments.photos)
        for checkout in (arguments.other, Path(__file__).parents[1])
    )
    rows = ([k, f"{theirs[k]:.1f}", f"{ours[k]:.1f}", f"{ours[k] / theirs[k]:.2f}"] for k in ours)
    print_table(f"`{arguments.recipe}`, in seconds", ["", "other", "this", "ratio"], rows)


if __name__ == "__main__":
    main()
