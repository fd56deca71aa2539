"""The images that `everclass demo` feeds in."""

import io
from dataclasses import dataclass, field
from pathlib import Path

from everclass.packing import Source
from everclass_core.errors import Invalid

_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_TRAINING_DIGITS, _TEST_DIGITS = 30, 15


@dataclass(frozen=True)
class DemoClass:
    """A class's files, by the names under which they are uploaded."""

    train: dict[str, Source]
    test: dict[str, Source] = field(default_factory=dict)


def digit_classes() -> dict[str, DemoClass]:
    """Handwritten digits by Alpaydin and Kaynak (UCI, 1998), as scikit-learn ships them."""
    from PIL import Image
    from sklearn.datasets import load_digits

    digits = load_digits()
    classes = {}
    for digit, label in enumerate(_DIGITS):
        files: list[tuple[str, Source]] = []
        for number, ink in enumerate(digits.images[digits.target == digit]):
            png = io.BytesIO()
            Image.fromarray((255 - ink * 255 / 16).astype("uint8")).save(png, "PNG")
            files.append((f"{label}/{number}.png", png.getvalue()))
        # The set is ordered by writer, so its two ends are in different hands.
        classes[label] = DemoClass(dict(files[:_TRAINING_DIGITS]), dict(files[-_TEST_DIGITS:]))
    return classes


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
