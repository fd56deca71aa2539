"""The main job on real photos, through HTTP alone, against an empty running service.

Usage: python benchmarks/over_http.py DATA --base 41 --increment 8 [--url URL]
DATA holds train/ and test/ of class folders, and class-order.txt.
"""

import argparse
import time
from pathlib import Path

from everclass import Client
from everclass_core.imaging.folders import class_folders


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--base", type=int, required=True)
    parser.add_argument("--increment", type=int, required=True)
    parser.add_argument("--url")
    arguments = parser.parse_args()
    order = (arguments.data / "class-order.txt").read_text().splitlines()
    order = order[: arguments.base + arguments.increment]
    groups = {"old": order[: arguments.base], "new": order[arguments.base :]}
    train, test = (class_folders(arguments.data / split) for split in ("train", "test"))

    with Client(arguments.url) as client:
        for labels in groups.values():
            started = time.monotonic()
            batch = client.upload({f"{name}/{f.name}": f for name in labels for f in train[name]})
            uploaded = time.monotonic()
            job = client.wait(batch.job)
            print(
                f"{batch.accepted} photos of {len(labels)} classes: uploaded in "
                f"{uploaded - started:.0f} s, {job.state} in {time.monotonic() - uploaded:.0f} s",
                flush=True,
            )
        model = client.model()
        print(
            f"version {model.version}, {len(model.labels)} classes, held out: {model.accuracy.all}"
        )
        right = {
            name: [each.label == name for each in client.classify(*test[name]).predictions]
            for name in order
        }
    for group, labels in (groups | {"all": order}).items():
        answers = [each for name in labels for each in right[name]]
        print(f"{group}: {sum(answers) / len(answers):.1%} of {len(answers)} test photos")


if __name__ == "__main__":
    main()
