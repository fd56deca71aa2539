"""The head that is served: a linear layer on unit-length embeddings, and the classes' means."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from everclass_core.records import Version

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]


def unit(vectors: Floats) -> Floats:
    lengths = np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return np.asarray(vectors / lengths, dtype=np.float32)


def _products(points: Floats, rows: Floats) -> Floats:
    if len(points) > 16:
        return points @ rows.T
    # Not `@` for a request: BLAS would wake its threads, which then spin against ONNX Runtime's.
    products: Floats = np.einsum("nw,cw->nc", points, rows)
    return products


@dataclass(frozen=True)
class Whitened:
    """A space in which what varies within a class, such as light, counts for little."""

    centre: Floats  # (width,)
    whitening: Floats  # (width, width), symmetric
    directions: Floats  # (rows, width): of each row's class in that space

    def cosines(self, points: Floats) -> Floats:
        return _products(unit(_products(points - self.centre, self.whitening)), self.directions)


@dataclass(frozen=True)
class LinearHead:
    """Cosine, class-mean and discriminant heads all reduce to this form."""

    weight: Floats  # (rows, width)
    bias: Floats  # (rows,)
    means: Floats  # (rows, width): the direction of each row's training images
    whitened: Whitened | None = None  # for familiarity; without it, `means` serve

    def logits(self, embeddings: Floats) -> Floats:
        return _products(unit(embeddings), self.weight) + self.bias

    def to_bytes(self) -> bytes:
        arrays = {"weight": self.weight, "bias": self.bias, "means": self.means}
        arrays |= vars(self.whitened) if self.whitened else {}
        return safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in arrays.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = safetensors.numpy.load(data)
        weight, bias, means = (arrays.pop(name) for name in ("weight", "bias", "means"))
        return cls(weight, bias, means, Whitened(**arrays) if arrays else None)


@dataclass(frozen=True)
class VersionHead:
    """A head as one version uses it: calibrated, less removed classes, with merged ones summed."""

    layer: LinearHead
    columns: Indices  # for each row, its class's position in the version
    unknown_below: float

    @classmethod
    def of(cls, version: Version, stored: LinearHead) -> Self:
        position = {each.id: at for at, each in enumerate(version.classes)}
        columns = {row: position[each] for row, each in enumerate(version.rows) if each is not None}
        kept, temperature = list(columns), np.float32(version.calibration.temperature)
        whitened = stored.whitened
        layer = LinearHead(
            stored.weight[kept] / temperature,
            stored.bias[kept] / temperature,
            stored.means[kept],
            whitened and replace(whitened, directions=whitened.directions[kept]),
        )
        return cls(layer, np.array([*columns.values()]), version.calibration.unknown_below)

    def probabilities(self, embeddings: Floats) -> Floats:
        logits = self.layer.logits(embeddings)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        by_class = np.zeros((len(odds), self.columns.max() + 1), np.float32)
        if len(self.columns) == by_class.shape[1]:
            by_class[:, self.columns] = odds
        else:
            np.add.at(by_class.T, self.columns, odds.T)
        return np.asarray(by_class / by_class.sum(axis=1, keepdims=True))

    def best(self, embeddings: Floats) -> Indices:
        """The likeliest class's position, without the probabilities unless classes are merged."""
        if len(self.columns) == self.columns.max() + 1:
            positions: Indices = self.columns[self.layer.logits(embeddings).argmax(axis=1)]
        else:
            positions = self.probabilities(embeddings).argmax(axis=1)
        return positions

    def familiarity(self, embeddings: Floats) -> Floats:
        """The cosine to the nearest class mean, plain or whitened, whichever is lower.

        Whitening tells twins apart, but can hide how far an image is from everything.
        """
        nearest = self.nearest_cosine(embeddings)
        if whitened := self.layer.whitened:
            nearest = np.minimum(nearest, whitened.cosines(unit(embeddings)).max(axis=1))
        return nearest

    def nearest_cosine(self, embeddings: Floats) -> Floats:
        nearest: Floats = _products(unit(embeddings), self.layer.means).max(axis=1)
        return nearest
