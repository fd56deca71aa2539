"""The images that `everclass demo` feeds in."""

from dataclasses import dataclass, field
from pathlib import Path

from everclass.packing import Source
from everclass_core.errors import Invalid

_TRAINING_PICTURES, _TEST_PICTURES = 20, 8


@dataclass(frozen=True)
class DemoClass:
    """A class's files, by the names under which they are uploaded."""

    train: dict[str, Source]
    test: dict[str, Source] = field(default_factory=dict)


def drawn_classes() -> dict[str, DemoClass]:
    from everclass.demo_pictures import BALLS, draw

    def pictures(label: str, first: int, count: int) -> dict[str, Source]:
        return {f"{label}/{n}.jpg": draw(label, n) for n in range(first, first + count)}

    return {
        label: DemoClass(
            pictures(label, 0, _TRAINING_PICTURES),
            pictures(label, _TRAINING_PICTURES, _TEST_PICTURES),
        )
        for label in BALLS
    }


def folder_classes(folder: Path, files: list[Path]) -> dict[str, DemoClass]:
    """Sorts a folder's `files` by class folders, which may lie in `train/` and `test/`."""
    has_splits = (folder / "train").is_dir()
    classes: dict[str, DemoClass] = {}
    for file in files:
        split, *parts = (Path("" if has_splits else "train") / file.relative_to(folder)).parts
        if split in ("train", "test") and len(parts) > 1:
            found = classes.setdefault(parts[0], DemoClass({}))
            own = found.train if split == "train" else found.test
            own[f"{parts[0]}/{len(own)}-{file.name}"] = file
    classes = {label: each for label, each in sorted(classes.items()) if each.train}
    if len(classes) < 2:
        raise Invalid(
            "no_classes", f"{folder} needs a folder of images for each of two classes or more."
        )
    return classes
