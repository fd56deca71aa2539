"""How soon 20 photos of a new class are served, beside the time that classifying them takes.

Usage: python -m benchmarks.time_to_serve DATA --cache FOLDER [--against CHECKOUT]

Times run from the start of the upload until the service has the version. The catalog of 10 classes
is real, and is served as the machine chooses. Those of 100 and 1,000 are made up, as in
performance/large_state.py, and are served in float32. No phase runs. The cache keeps all three.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.performance.instance import Instance
from benchmarks.performance.large_state import fill
from benchmarks.performance.learned import settle
from benchmarks.performance.plan import print_table
from everclass_core.imaging.folders import class_folders
from everclass_core.index.transactions.index import Index
from everclass_core.records.jobs import Lane

PHOTOS, REAL_CLASSES, REAL_PHOTOS = 20, 10, 12

Classes = list[tuple[str, list[Path]]]


def upload(up: Instance, classes: Classes) -> None:
    photos = {f"{label}/{photo.name}": photo for label, own in classes for photo in own}
    job = up.client.wait(up.client.upload(photos).job, quick=True)
    if not job.quick or job.quick.outcome != "promoted":
        raise SystemExit(f"No quick version: {job}")


def prepare(folder: Path, recipe: str, code: Path | None, size: int, real: Classes) -> None:
    unfinished = Path(tempfile.mkdtemp(dir=folder.parent))
    with Instance(unfinished, recipe, code) as up:
        if size == REAL_CLASSES:
            stop_phases(up)
            upload(up, real)
        else:
            up.worker().suspend()
            fill(up.settings, size, versions=0)
            stop_phases(up)
            up.worker().resume()
        settle(up)
    unfinished.rename(folder)


def stop_phases(up: Instance) -> None:
    Index(up.settings).transact(lambda tx: tx.lease(Lane.PHASE).set("benchmark"))


@contextmanager
def running(folder: Path, recipe: str, code: Path | None) -> Iterator[Instance]:
    with tempfile.TemporaryDirectory(dir=folder.parent) as copy:
        shutil.copytree(folder, copy, dirs_exist_ok=True)
        with Instance(Path(copy), recipe, code) as up:
            stop_phases(up)
            yield up


def measure(up: Instance, classes: Classes) -> tuple[str, float, float]:
    """The dtype, and median seconds to classify and to serve. The first class only warms up."""
    seconds = []
    for label, photos in classes:
        settle(up)
        began = time.monotonic()
        up.client.classify(*photos)
        classified = time.monotonic()
        upload(up, [(label, photos)])
        seconds.append((classified - began, time.monotonic() - classified))
    classifying, serving = map(statistics.median, zip(*seconds[1:], strict=True))
    return str(up.get("status")["precision"]), classifying, serving


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--against", type=Path, help="another checkout, timed on the real catalog")
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--sizes", type=int, nargs="*", default=[REAL_CLASSES, 100, 1000])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    train = [c for c in class_folders(options.data / "train").items() if len(c[1]) >= PHOTOS]
    real = [(label, photos[:REAL_PHOTOS]) for label, photos in train[:REAL_CLASSES]]
    new = [(label, photos[:PHOTOS]) for label, photos in train[-options.rounds - 1 :]]
    runs = [("this", size, None) for size in options.sizes]
    if other := options.against:
        runs.append((other.name, REAL_CLASSES, other))
    rows, first = [], {}
    for checkout, size, code in runs:
        folder = options.cache.resolve() / f"{checkout}-{options.recipe}-{size}"
        if not folder.exists():
            prepare(folder, options.recipe, code, size, real)
        with running(folder, options.recipe, code) as up:
            dtype, classifying, serving = measure(up, new)
        smallest = first.setdefault(size == REAL_CLASSES, serving)
        figures = classifying, serving, serving / classifying, serving / smallest
        rows.append([checkout, f"{size:,}", dtype, *(f"{each:.2f}" for each in figures)])
    heads = ["checkout", "classes", "dtype", "classify, s", "serve, s", "serve / classify"]
    print_table("Medians", [*heads, "serve / the first of its kind"], rows)


if __name__ == "__main__":
    main()
