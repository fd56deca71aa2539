"""How soon one classifier's quick version is live while another learns its first upload.

Usage: python -m benchmarks.sharing_workers DATA [--recipe default] [--rounds 3] [--images 400]
DATA/train has a folder for each class. It starts an `everclass up` of its own, with one worker.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from statistics import median

from benchmarks.performance.instance import Instance
from everclass import Client
from everclass_core.classifiers.registry import Classifiers
from everclass_core.imaging.folders import class_folders

PHOTOS = 20


def wait_until(check: Callable[[], object]) -> None:
    while not check():
        time.sleep(0.05)


def teach(client: Client, photos: dict[str, Path]) -> float:
    """Gives the seconds from an upload's answer to its quick version, and takes the upload back."""
    batch = client.upload(photos)
    began = time.monotonic()
    wait_until(lambda: (job := client.job(batch.job)).quick or job.finished_at)
    seconds, job = time.monotonic() - began, client.job(batch.job)
    if job.quick is None or job.quick.outcome != "promoted":
        raise SystemExit(f"No quick version went live: {job}")
    client.withdraw(batch.id)
    wait_until(lambda: not client.status().pending)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--images", type=int, default=400, help="in the other's first upload")
    arguments = parser.parse_args()
    classes = (
        {f"{label}/{photo.name}": photo for photo in photos[:PHOTOS]}
        for label, photos in class_folders(arguments.data / "train").items()
        if len(photos) >= PHOTOS
    )

    def several(count: int) -> dict[str, Path]:
        return {name: photo for each in islice(classes, count) for name, photo in each.items()}

    with (
        tempfile.TemporaryDirectory() as folder,
        Instance(Path(folder), arguments.recipe, precision="float32") as ours,
        Client(f"{ours.client.url}/classifiers/other") as other,
    ):
        Classifiers(ours.settings).create("other")
        ours.learn(several(2))
        idle = median(teach(ours.client, several(1)) for _ in range(arguments.rounds))
        print(f"alone: {idle:.2f} s", flush=True)
        job = other.upload(several(arguments.images // PHOTOS)).job

        def measure(what: str, rounds: int, awaits: str, stage: str) -> None:
            def is_there() -> bool:
                now = other.job(job)
                return (now.state, now.awaits) == ("running", awaits)

            wait_until(
                lambda: other.job(job).finished_at or (is_there() and other.job(job).stage == stage)
            )
            times = []
            for _ in range(rounds):
                seconds = teach(ours.client, several(1))
                if not is_there():
                    break
                times.append(seconds)
            if not times:
                raise SystemExit(f"The other's {what} ended too soon: give more --images.")
            busy = median(times)
            ratio = f"{busy / idle:.2f} times (n={len(times)})"
            print(f"during the other's {what}: {busy:.2f} s, {ratio}", flush=True)

        measure("first quick version", 1, "quick", "embedding")
        measure("first phase", arguments.rounds, "full", "training")


if __name__ == "__main__":
    main()
