"""Lays out a data set whose later classes come from another domain.

Usage: python benchmarks/two_domains.py GROCERY OTHER OUT [--images N] [--scored N]
OUT gets the protocol's first 20 groceries, the other classes, and order.txt. OTHER holds either
Fashion-MNIST's files, or train/ and test/ of class folders, such as CIFAR-100's.
"""

import argparse
import shutil
from collections import Counter
from pathlib import Path

from PIL import Image

from everclass_core.imaging.folders import class_folders
from everclass_training.benchmark.protocol import class_order
from everclass_training.benchmark.standard_files import Labelled, read_standard

GROCERIES = 20
FASHION_SCORED_IMAGES = 100
MAX_CLASSES = 30


def add_fashion(train: Labelled, test: Labelled, images: int, out: Path) -> list[str]:
    most = min(Counter(train.labels).values()) - FASHION_SCORED_IMAGES
    if images > most:
        raise SystemExit(f"Training would use the validation images: give --images {most} or less.")
    splits = {
        "train": (train, slice(images)),
        "val": (train, slice(-FASHION_SCORED_IMAGES, None)),
        "test": (test, slice(FASHION_SCORED_IMAGES)),
    }
    for split, (source, part) in splits.items():
        for label in map(str, range(10)):
            (folder := out / split / f"fashion-{label}").mkdir()
            positions = [at for at, each in enumerate(source.labels) if each == label]
            for number, at in enumerate(positions[part]):
                Image.fromarray(source.images[at]).save(folder / f"{number:03}.png")
    return [f"fashion-{label}" for label in range(10)]


def add_folders(other: Path, counts: dict[str, int], out: Path) -> list[str]:
    """`counts` are the images of a class for train/ and for test/."""
    splits = {split: class_folders(other / split) for split in counts}
    names = class_order(splits["train"], None, None)[:MAX_CLASSES]
    for split, count in counts.items():
        for name in names:
            (folder := out / split / f"other-{name}").mkdir()
            for file in splits[split][name][:count]:
                shutil.copy(file, folder)
    return [f"other-{name}" for name in names]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("grocery", "other", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--images", type=int, default=100, help="to train on, for each later class")
    parser.add_argument("--scored", type=int, default=20, help="test images for each class folder")
    arguments = parser.parse_args()
    out, images = arguments.out, arguments.images
    groceries = (arguments.grocery / "class-order.txt").read_text().splitlines()[:GROCERIES]
    for split in ("train", "val", "test"):
        (out / split).mkdir(parents=True)
        for name in groceries:
            if (photos := arguments.grocery / split / name).exists():
                (out / split / name).symlink_to(photos.resolve())
    counts = {"train": images, "test": arguments.scored}
    fashion = read_standard(arguments.other)
    others = (
        add_fashion(*fashion, images, out) if fashion else add_folders(arguments.other, counts, out)
    )
    (out / "order.txt").write_text("\n".join([*groceries, *others]))


if __name__ == "__main__":
    main()
