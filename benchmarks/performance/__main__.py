"""Every figure of docs/performance.md. Each part starts and stops the servers that it needs.

Usage: python -m benchmarks.performance DATA [PART...]
DATA holds train/ and test/ of class folders, and class-order.txt. Keep the machine idle meanwhile.
"""

import argparse
import importlib
import tempfile
from pathlib import Path

from benchmarks.performance.plan import Plan, use_defaults

PARTS = (
    "serving",
    "feeding",
    "release",
    "disturbances",
    "scale",
    "uploads",
    "contention",
    "review",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; else all")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each contestant gets")
    parser.add_argument("--seconds", type=float, default=2, help="the least that a turn lasts")
    parser.add_argument("--recipe", action="append", help="in place of the part's own; repeatable")
    parser.add_argument("--models", type=Path, help="keeps what is learned here, for later runs")
    parser.add_argument("--bentoml", action="store_true", help="plain BentoML is a peer too")
    parser.add_argument("--clients", type=int, action="append", help="only so many; repeatable")
    parser.add_argument("--release", type=Path, help="the source of an earlier release")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}: choose from {', '.join(PARTS)}")
    if not (arguments.data / "class-order.txt").is_file():
        parser.error(f"{arguments.data} needs train/, test/ and class-order.txt")
    use_defaults("cpu")
    for part in arguments.parts or PARTS:
        with tempfile.TemporaryDirectory(prefix=f"everclass-{part}-") as folder:
            plan = Plan(
                arguments.data,
                Path(folder),
                arguments.rounds,
                arguments.seconds,
                arguments.recipe,
                arguments.models,
                arguments.bentoml,
                arguments.clients,
                arguments.release,
            )
            importlib.import_module(f"benchmarks.performance.{part}").run(plan)


if __name__ == "__main__":
    main()
