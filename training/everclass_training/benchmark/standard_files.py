"""CIFAR-100, MNIST, Fashion-MNIST and SVHN, in the files that their authors publish."""

import gzip
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from everclass_core.cache.arrays import Array


@dataclass(frozen=True)
class Labelled:
    images: Array  # bytes, as (n, height, width) or (n, height, width, 3)
    labels: list[str]


def read_standard(folder: Path) -> tuple[Labelled, Labelled] | None:
    """The training and the test split, if the folder holds such files."""
    for place in (folder, folder / "cifar-100-python", folder / "cifar-100-binary", folder / "raw"):
        if (place / "meta").is_file():
            return _cifar_python(place, "train"), _cifar_python(place, "test")
        if (place / "fine_label_names.txt").is_file():
            return _cifar_binary(place, "train"), _cifar_binary(place, "test")
        if any(place.glob("train-images?idx3-ubyte*")):
            return _idx_split(place, "train"), _idx_split(place, "t10k")
        if (place / "train_32x32.mat").is_file():
            return _svhn(place, "train"), _svhn(place, "test")
    return None


class _ArraysOnly(pickle.Unpickler):
    """A pickle can run any code; CIFAR's needs only to rebuild arrays."""

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if (module, name) not in {
            ("numpy._core.multiarray", "_reconstruct"),
            ("numpy", "ndarray"),
            ("numpy", "dtype"),
            ("_codecs", "encode"),
        }:
            raise ValueError(f"it asks for {module}.{name}, which CIFAR-100 does not")
        return super().find_class(module, name)


def _unpickle(path: Path) -> Any:
    with path.open("rb") as file:
        return _ArraysOnly(file, encoding="latin1").load()


def _cifar(planes: Array, labels: Any, names: list[str]) -> Labelled:
    images = planes.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return Labelled(images, [names[label] for label in labels])


def _cifar_python(folder: Path, split: str) -> Labelled:
    content, names = _unpickle(folder / split), _unpickle(folder / "meta")["fine_label_names"]
    return _cifar(content["data"], content["fine_labels"], names)


def _cifar_binary(folder: Path, split: str) -> Labelled:
    records = np.fromfile(folder / f"{split}.bin", np.uint8).reshape(-1, 2 + 3 * 32 * 32)
    names = (folder / "fine_label_names.txt").read_text().split()
    return _cifar(records[:, 2:], records[:, 1], names)


def _idx(folder: Path, pattern: str) -> Array:
    if not (paths := sorted(path for path in folder.glob(pattern) if path.is_file())):
        raise FileNotFoundError(f"no {pattern}")
    data = paths[0].read_bytes()
    data = gzip.decompress(data) if paths[0].suffix == ".gz" else data
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape.tolist())


def _idx_split(folder: Path, split: str) -> Labelled:
    labels = _idx(folder, f"{split}-labels?idx1-ubyte*")
    return Labelled(_idx(folder, f"{split}-images?idx3-ubyte*"), [str(each) for each in labels])


def _svhn(folder: Path, split: str) -> Labelled:
    from scipy.io import loadmat

    content = loadmat(str(folder / f"{split}_32x32.mat"))
    digits = content["y"].ravel().astype(int) % 10  # zero is stored as 10
    return Labelled(content["X"].transpose(3, 0, 1, 2), [str(digit) for digit in digits])
