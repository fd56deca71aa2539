"""The images that `everclass demo` feeds in."""

import io
from dataclasses import dataclass, field
from pathlib import Path

from everclass.packing import Source
from everclass_core.errors import Invalid
from everclass_core.folders import class_folders

_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_TRAINING_DIGITS, _TEST_DIGITS = 30, 15


@dataclass(frozen=True)
class DemoClass:
    """Its files, by the names under which they are uploaded."""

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


def folder_classes(folder: Path) -> dict[str, DemoClass]:
    """Class folders, or `train/` and optionally `test/` with class folders in each."""
    has_splits = (folder / "train").is_dir()
    train = class_folders(folder / "train" if has_splits else folder)
    test = class_folders(folder / "test") if has_splits and (folder / "test").is_dir() else {}
    if len(train) < 2:
        raise Invalid(
            "no_classes", f"{folder} needs a folder of images for each of two classes or more."
        )

    def named(label: str, files: list[Path]) -> dict[str, Source]:
        return {f"{label}/{number}-{file.name}": file for number, file in enumerate(files)}

    return {
        label: DemoClass(named(label, files), named(label, test.get(label, [])))
        for label, files in train.items()
    }
