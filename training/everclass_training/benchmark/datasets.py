"""A benchmark's images, whether files or arrays, behind keys that name their content."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from everclass_core.cache.arrays import Array
from everclass_core.errors import Invalid
from everclass_core.imaging.decoding import SUFFIXES, Pixels, decode, squash
from everclass_core.imaging.folders import class_folders
from everclass_training.benchmark.standard_files import Labelled, read_standard

Source = Path | Array
ByClass = dict[str, list[Source]]


@dataclass(frozen=True)
class Dataset:
    train: dict[str, list[str]]  # keys, by class name
    test: dict[str, list[str]]
    sources: dict[str, Source]

    def read_pixels(self, size: int, keys: Sequence[str]) -> Pixels:
        with ThreadPoolExecutor() as threads:
            return np.stack(list(threads.map(lambda key: _pixels(self.sources[key], size), keys)))


def open_dataset(
    folder: Path, split: str | None, train_per_class: int | None, test_per_class: int | None
) -> Dataset:
    """Opens a data set, to score on the folder `split`. A limit keeps a class's first images."""
    sources: dict[str, Source] = {}

    def keyed(classes: ByClass, limit: int | None) -> dict[str, list[str]]:
        keys: dict[str, list[str]] = {}
        for name, images in classes.items():
            own = {_key(image, name, at): image for at, image in enumerate(images[:limit])}
            sources.update(own)
            keys[name] = list(own)
        return keys

    train, test = _splits(folder, split)
    return Dataset(keyed(train, train_per_class), keyed(test, test_per_class), sources)


def _splits(folder: Path, split: str | None) -> tuple[ByClass, ByClass]:
    if (folder / "train").is_dir():
        for name in [split] if split else ["test", "val"]:
            if (folder / name).is_dir() and (scored := _image_folders(folder / name)):
                return _image_folders(folder / "train"), scored
        raise Invalid("bad_dataset", f"{folder} needs class folders in {split or 'test or val'}/.")
    try:
        standard = read_standard(folder)
    except Exception as error:  # each format's reader has its own exceptions
        raise Invalid(
            "bad_dataset", f"Cannot read the files in {folder} ({error}): download them again."
        ) from error
    if standard is None:
        raise Invalid(
            "bad_dataset",
            f"Give a folder with train/ and test/ of class folders, or with the unpacked files of "
            f"CIFAR-100, MNIST, Fashion-MNIST or SVHN: {folder} is neither.",
        )
    if split not in (None, "test"):
        raise Invalid("bad_dataset", f"{folder} has only a test split: leave out --split.")
    return _by_class(standard[0]), _by_class(standard[1])


def _image_folders(folder: Path) -> ByClass:
    classes: ByClass = {
        name: [file for file in files if file.suffix.lower() in {*SUFFIXES, ""}]
        for name, files in class_folders(folder).items()
    }
    return {name: files for name, files in classes.items() if files}


def _by_class(split: Labelled) -> ByClass:
    classes: ByClass = {}
    for image, label in zip(split.images, split.labels, strict=True):
        classes.setdefault(label, []).append(image)
    return classes


def _key(image: Source, name: str, position: int) -> str:
    if isinstance(image, Path):
        stat = image.stat()  # hashing ImageNet's bytes would take longer than a phase
        content = repr((str(image.resolve()), stat.st_size, stat.st_mtime_ns)).encode()
    else:
        content = image.tobytes()
    return hashlib.sha256(repr((name, position)).encode() + content).hexdigest()[:32]


def _pixels(image: Source, size: int) -> Pixels:
    if not isinstance(image, Path):
        return squash(Image.fromarray(image), size)
    try:
        return decode(image.read_bytes(), size)
    except Invalid as error:
        raise Invalid(error.code, f"{image}: {error.message}, or remove it.") from error
