"""One real class onto 100 and onto 1,000 made-up ones, with a real phase.

Usage: python -m benchmarks.increments_at_scale GROCERY FOLDER
FOLDER takes about 6 GB, and keeps the two states, so that a second run adds to them.
"""

import argparse
from pathlib import Path

from benchmarks.increments import ALWAYS, print_costs, time_upload
from benchmarks.performance.instance import Instance
from benchmarks.performance.large_state import fill_with_activations
from benchmarks.performance.plan import Plan

SIZES = (100, 1000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--prepare-only", action="store_true")
    arguments = parser.parse_args()
    plan = Plan(arguments.data, arguments.folder, rounds=1, seconds=0, recipes=None)
    costs = {}
    for size in SIZES:
        fresh = not (folder := plan.scratch / f"made-up-{size}").exists()
        # The made-up images have no files, from which other precisions would be made.
        with Instance(folder, ALWAYS, cache_gb=20, precision="float32") as ours:
            if fresh:
                ours.worker().suspend()
                fill_with_activations(ours.settings, size)
                ours.worker().resume()
            if not arguments.prepare_only:
                label = next(each for each in plan.order if each not in ours.client.model().labels)
                costs[f"{size:,} classes"] = time_upload(ours, plan.training_photos([label]))
    if costs:
        print_costs("One class onto", costs)


if __name__ == "__main__":
    main()
