"""Lays out a data set whose later classes come from another domain.

Usage: python benchmarks/two_domains.py GROCERY FASHION_MNIST OUT
OUT gets the protocol's first 20 groceries, then the ten Fashion-MNIST classes, and order.txt.
"""

import argparse
from pathlib import Path

from PIL import Image

from everclass_training.benchmark.standard_files import read_standard

GROCERIES, IMAGES_PER_CLASS = 20, 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("grocery", "fashion", "out"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    groceries = (arguments.grocery / "class-order.txt").read_text().splitlines()[:GROCERIES]
    standard = read_standard(arguments.fashion)
    if standard is None:
        parser.error(f"{arguments.fashion} does not hold Fashion-MNIST's four files")
    train, test = standard
    first, last = slice(IMAGES_PER_CLASS), slice(-IMAGES_PER_CLASS, None)
    splits = {"train": (train, first), "val": (train, last), "test": (test, first)}
    for split, (source, part) in splits.items():
        (arguments.out / split).mkdir(parents=True)
        for name in groceries:
            if (photos := arguments.grocery / split / name).exists():
                (arguments.out / split / name).symlink_to(photos.resolve())
        for label in map(str, range(10)):
            (folder := arguments.out / split / f"fashion-{label}").mkdir()
            positions = [at for at, each in enumerate(source.labels) if each == label]
            for number, at in enumerate(positions[part]):
                Image.fromarray(source.images[at]).save(folder / f"{number:03}.png")
    order = [*groceries, *(f"fashion-{label}" for label in range(10))]
    (arguments.out / "order.txt").write_text("\n".join(order))


if __name__ == "__main__":
    main()
