"""One classifier's throughput beside an earlier release's, on the same model and photos."""

import shutil
from contextlib import ExitStack
from pathlib import Path

from benchmarks.performance.instance import Instance
from benchmarks.performance.learned import settle
from benchmarks.performance.load import Timings, load
from benchmarks.performance.plan import Plan, print_table

_CLASSES, _PHOTOS_OF_A_CLASS = 3, 12


def run(plan: Plan) -> None:
    if plan.release is None:
        print("\nThe part `release` is left out: it needs --release.")
        return
    photos, rows = plan.photos(), []
    for number, recipe in enumerate(plan.recipes or ("default", "small")):
        theirs, ours = (plan.scratch / f"{name}-{number}" for name in ("release", "now"))
        kept = (plan.models or plan.scratch) / f"{plan.release.name}-{Path(recipe).stem}"
        if not kept.exists():
            with Instance(theirs, recipe, code=plan.release) as earlier:
                earlier.learn(plan.some_photos(plan.order[:_CLASSES], _PHOTOS_OF_A_CLASS))
                settle(earlier)
            shutil.move(theirs, kept)
        for copy in theirs, ours:
            shutil.copytree(kept, copy)
        with ExitStack() as running:
            both = [
                running.enter_context(Instance(theirs, recipe, code=plan.release)),
                running.enter_context(Instance(ours, recipe)),
            ]
            for each in both:
                settle(each)
                load(each.target, photos, 8, 0.5)
            dtypes = " and ".join(str(each.get("status")["precision"]) for each in both)
            for clients in plan.clients or (1, 64):
                found = [Timings(), Timings()]
                for turn in range(plan.rounds):
                    for at in (0, 1)[:: -1 if turn % 2 else 1]:
                        found[at] += load(both[at].target, photos, clients, plan.seconds)
                before, now = (each.rate for each in found)
                figures = f"{before:.1f}", f"{now:.1f}", f"{now / before:.2f}×"
                rows.append([f"`{recipe}`", dtypes, clients, *figures])
    print_table("Answers a second", ["recipe", "in", "clients", "release", "now", "ratio"], rows)
