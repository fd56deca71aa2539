"""Lays out two sets of industrial defects, each to be learned after 20 groceries.

Usage: python benchmarks/hard_domains.py GROCERY BOARDS CELLS OUT
BOARDS is a checkout of github.com/tangsanli5201/DeepPCB (for research only), and CELLS one of
github.com/zae-bayern/elpv-dataset (Buerhop-Lutz, Deitsch and others, 2018; CC BY-NC-SA 4.0). OUT
gets boards/, with six kinds of defect cut from scans of circuit boards, and cells/, with sound and
defective solar cells of two kinds. Each has train/, val/ and test/ of class folders, and order.txt.
"""

import argparse
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from PIL import Image

from everclass_core.imaging.folders import class_folders

GROCERIES, GROCERY_PHOTOS = 20, 20
IMAGES = {"train": 60, "val": 30, "test": 50}  # of each class
DEFECTS = ("open", "short", "mousebite", "spur", "copper", "pin-hole")
CROP = 80  # pixels around a defect, which is about 35 across
STATES = {"0.0": "sound", "1.0": "defective"}  # cells that the authors doubted are left out

Example = tuple[str, str, Image.Image]  # its split, its class and its picture


def shuffled(file: Path) -> list[list[str]]:
    rows = [line.split() for line in file.read_text().splitlines()]
    random.Random(0).shuffle(rows)
    return rows


def boards(source: Path) -> Iterator[Example]:
    """Tests on the authors' test scans. No scan serves two splits."""
    data = source / "PCBData"
    known, unseen = shuffled(data / "trainval.txt"), shuffled(data / "test.txt")
    for split, rows in (("train", known[:150]), ("val", known[-150:]), ("test", unseen[:150])):
        for scan, notes in rows:
            picture = Image.open(data / scan.replace(".jpg", "_test.jpg"))
            boxes = [[*map(int, box)] for box in shuffled(data / notes)]
            for left, top, right, bottom, kind in {box[-1]: box for box in boxes}.values():
                x, y = (left + right - CROP) // 2, (top + bottom - CROP) // 2
                yield split, DEFECTS[kind - 1], picture.crop((x, y, x + CROP, y + CROP))


def cells(source: Path) -> Iterator[Example]:
    """The set has no split and names no cell's module, so its cells are dealt at random."""
    data = source / "src/elpv_dataset/data"
    for at, (file, state, kind) in enumerate(shuffled(data / "labels.csv")):
        if state in STATES:
            yield [*IMAGES][at % 3], f"{kind}-{STATES[state]}", Image.open(data / file)


def lay_out(examples: Iterable[Example], out: Path) -> None:
    counts: Counter[tuple[str, str]] = Counter()
    for split, name, picture in examples:
        if (number := counts[split, name]) < IMAGES[split]:
            (folder := out / split / f"{out.name}-{name}").mkdir(parents=True, exist_ok=number > 0)
            picture.save(folder / f"{number:03}.png")
            counts[split, name] += 1
    if any(count < IMAGES[split] for (split, _), count in counts.items()):
        raise SystemExit(f"The source of {out.name} has too few images: see --help.")


def add_groceries(grocery: Path, out: Path) -> None:
    names = (grocery / "class-order.txt").read_text().splitlines()[:GROCERIES]
    (out / "order.txt").write_text("\n".join([*names, *sorted(class_folders(out / "train"))]))
    for split in IMAGES:
        photos = class_folders(grocery / split)
        for name in photos.keys() & names:
            (folder := out / split / name).mkdir()
            for file in photos[name][: GROCERY_PHOTOS if split == "train" else None]:
                (folder / file.name).symlink_to(file.resolve())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("grocery", "boards", "cells", "out"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    for name, examples in (("boards", boards(arguments.boards)), ("cells", cells(arguments.cells))):
        lay_out(examples, arguments.out / name)
        add_groceries(arguments.grocery, arguments.out / name)


if __name__ == "__main__":
    main()
