"""The head that is served: a linear layer on unit-length embeddings, and the classes' means."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from everclass_core.records.versions import Version

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]

_LARGEST_EXPONENT = 60  # for float32


def unit(vectors: Floats) -> Floats:
    lengths = np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return np.asarray(vectors / lengths, dtype=np.float32)


def _products(points: Floats, rows: Floats) -> Floats:
    if len(points) > 16:
        return points @ rows.T
    # Not `@` for a few: BLAS rounds a row differently, depending on the rows beside it.
    products: Floats = np.einsum("nw,cw->nc", points, rows)
    return products


@dataclass(frozen=True)
class Whitened:
    """A space in which what varies within a class, such as light, counts for little."""

    centre: Floats  # (width,)
    whitening: Floats  # (width, width), symmetric
    directions: Floats  # (rows, width): of each row's class in that space, all of one length
    # Added to its cosines, so that their fence for unknown images is that of the plain ones.
    lift: Floats = field(default_factory=lambda: np.zeros(1, np.float32))

    def cosines(self, points: Floats) -> Floats:
        return _products(unit(_products(points - self.centre, self.whitening)), self.directions)


@dataclass(frozen=True)
class Support:
    """What each row's class rests on, and how sure an answer must therefore be."""

    floor: Floats  # (1,): the least confidence that is accepted
    slack: Floats  # (rows,): by how much more the row's logit may be too low
    photos: Floats  # (rows,): near-identical ones count as one
    margin: Floats  # (rows,): its photos' lead over other classes, in deviations; NaN if untried
    rival: Indices  # (rows,): the nearest other class's row in the stored head

    def of_rows(self, rows: list[int]) -> Self:
        return replace(self, **{k: v[rows] for k, v in vars(self).items() if k != "floor"})


@dataclass(frozen=True)
class LinearHead:
    """Cosine, class-mean and discriminant heads all reduce to this form."""

    weight: Floats  # (rows, width)
    bias: Floats  # (rows,)
    means: Floats  # (rows, width): the direction of each row's training images
    whitened: Whitened | None = None  # for familiarity; without it, `means` serve
    support: Support | None = None  # earlier releases stored none

    def logits(self, embeddings: Floats) -> Floats:
        return _products(unit(embeddings), self.weight) + self.bias

    def to_bytes(self) -> bytes:
        arrays = {"weight": self.weight, "bias": self.bias, "means": self.means}
        for part in filter(None, (self.whitened, self.support)):
            arrays |= vars(part)
        return safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in arrays.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = safetensors.numpy.load(data)

        def part(kind: Any) -> Any:
            own = [arrays[each.name] for each in fields(kind) if each.name in arrays]
            return kind(*own) if own else None

        linear = arrays["weight"], arrays["bias"], arrays["means"]
        return cls(*linear, part(Whitened), part(Support))


@dataclass(frozen=True)
class VersionHead:
    """A head as one version uses it: calibrated, less removed classes, with merged ones summed."""

    layer: LinearHead
    columns: Indices  # for each row, its class's position in the version
    unknown_below: float
    threshold: float = 0  # the operator's, which replaces the head's own floor

    @classmethod
    def of(cls, version: Version, stored: LinearHead) -> Self:
        position = {each.id: at for at, each in enumerate(version.classes)}
        columns = {row: position[each] for row, each in enumerate(version.rows) if each is not None}
        kept, temperature = list(columns), np.float32(version.calibration.temperature)
        whitened, support = stored.whitened, stored.support and stored.support.of_rows(kept)
        layer = LinearHead(
            stored.weight[kept] / temperature,
            stored.bias[kept] / temperature,
            stored.means[kept],
            whitened and replace(whitened, directions=whitened.directions[kept]),
            support
            and replace(
                support,
                slack=support.slack / temperature,
                floor=support.floor.clip(min=version.calibration.safe_from),
            ),
        )
        limits = version.calibration.unknown_below, version.calibration.accept_from
        return cls(layer, np.array([*columns.values()]), *limits)

    @property
    def accept_from(self) -> float:
        """The least confidence that is accepted; `caution` may ask for more."""
        support = self.layer.support
        return self.threshold or (float(support.floor[0]) if support else 0)

    @cached_property
    def caution(self) -> Floats:
        """For each class, how many times its probability raises the floor where it is a rival."""
        slack = np.zeros(self.columns.max() + 1, np.float32)
        if self.layer.support and not self.threshold:
            slack += _LARGEST_EXPONENT
            np.minimum.at(slack, self.columns, self.layer.support.slack)
        return np.expm1(slack)

    def confident(self, probabilities: Floats) -> NDArray[np.bool_]:
        """Whether each answer is sure enough to be accepted, unless it is unknown."""
        confidence = probabilities.max(axis=-1)
        rivals = probabilities * (probabilities < confidence[..., None])
        return np.asarray(confidence - (rivals * self.caution).sum(axis=-1) >= self.accept_from)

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

    def among(self, positions: Indices) -> Self:
        """The head with the means of only some classes, for `familiarity` to those."""
        layer, rows = self.layer, np.isin(self.columns, positions)
        whitened = layer.whitened and replace(
            layer.whitened, directions=layer.whitened.directions[rows]
        )
        return replace(self, layer=replace(layer, means=layer.means[rows], whitened=whitened))

    def familiarity(self, embeddings: Floats) -> Floats:
        """The cosine to the nearest class mean, plain or whitened and lifted, whichever is lower.

        Whitening tells twins apart, but can hide how far an image is from everything.
        """
        nearest = self.nearest_cosine(embeddings)
        if whitened := self.layer.whitened:
            nearest = np.minimum(
                nearest, whitened.cosines(unit(embeddings)).max(axis=1) + whitened.lift
            )
        return nearest

    def nearest_cosine(self, embeddings: Floats) -> Floats:
        nearest: Floats = _products(unit(embeddings), self.layer.means).max(axis=1)
        return nearest
