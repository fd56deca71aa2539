"""What an increment costs with `default` and with the baseline, until its full version is served.

Usage: python -m benchmarks.increments GROCERY FOLDER
FOLDER keeps the data folders of the models that are added to, so that a second run only times.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import psutil

from benchmarks.performance.instance import Instance, peak_mb, succeeded
from benchmarks.performance.plan import Plan, print_table
from everclass_core.index.transactions.index import Index
from everclass_core.index.versions.freshness import is_provisional

RECIPES = Path(__file__).with_name("recipes")
BASELINE, ALWAYS = str(RECIPES / "replay-all.toml"), str(RECIPES / "always-train.toml")
CASES = {(73, 8): (BASELINE, "default"), (80, 1): (BASELINE, "default", ALWAYS)}


def come_to_rest(ours: Instance) -> None:
    """Until the worker has done what it does in the background."""
    index, worker = Index(ours.settings), ours.worker()
    while True:
        before = _cpu_seconds(worker)
        time.sleep(2)
        if _cpu_seconds(worker) - before < 0.3 and not is_provisional(index):
            return


def _cpu_seconds(worker: psutil.Process) -> float:
    """With its trainers', living or not."""
    return sum(sum(each.cpu_times()[:4]) for each in (worker, *worker.children()))


def time_upload(ours: Instance, photos: Mapping[str, Path]) -> tuple[float, float, str]:
    """Seconds, the worker's and its phase's peak memory in MB, and the phase that it chose."""
    come_to_rest(ours)
    began = time.monotonic()
    with peak_mb(ours.worker()) as peak:
        job = succeeded(ours.client.wait(ours.client.upload(photos).job))
    return time.monotonic() - began, peak(), job.plan.phase if job.plan else "whole"


def print_costs(title: str, costs: Mapping[str, tuple[float, float, str]]) -> None:
    """With ratios to the first."""
    first_seconds, first_mb, _ = next(iter(costs.values()))
    rows = (
        [name, phase, f"{s:.1f} ({s / first_seconds:.2f}×)", f"{mb:.0f} ({mb / first_mb:.2f}×)"]
        for name, (s, mb, phase) in costs.items()
    )
    print_table(title, ["", "phase", "seconds", "peak MB"], rows)


def prepare(plan: Plan) -> None:
    """Each model goes on from the one before it."""
    known = 0
    for classes in (41, *(old for old, _ in CASES)):
        if not (folder := plan.scratch / str(classes)).exists():
            partial = folder.with_suffix(".partial")
            if known:
                shutil.copytree(plan.scratch / str(known), partial, dirs_exist_ok=True)
            with Instance(partial, "default") as ours:
                ours.learn(plan.training_photos(plan.order[known:classes]))
                come_to_rest(ours)
            partial.rename(folder)
        known = classes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--prepare-only", action="store_true")
    arguments = parser.parse_args()
    prepare(plan := Plan(arguments.data, arguments.folder, rounds=1, seconds=0, recipes=None))
    if arguments.prepare_only:
        return
    for (old, new), recipes in CASES.items():
        costs = {}
        for recipe in recipes:
            with tempfile.TemporaryDirectory(dir=plan.scratch) as copy:
                shutil.copytree(plan.scratch / str(old), copy, dirs_exist_ok=True)
                with Instance(Path(copy), recipe) as ours:
                    photos = plan.training_photos(plan.order[old:][:new])
                    costs[Path(recipe).stem] = time_upload(ours, photos)
        print_costs(f"{new} onto {old}", costs)


if __name__ == "__main__":
    main()
