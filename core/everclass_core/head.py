"""The head that is served: a linear layer on unit-length embeddings."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def unit(vectors: Floats) -> Floats:
    lengths = np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return np.asarray(vectors / lengths, dtype=np.float32)


@dataclass(frozen=True)
class LinearHead:
    """Cosine, class-mean and discriminant heads all reduce to this form."""

    weight: Floats  # (classes, width)
    bias: Floats  # (classes,)

    def logits(self, embeddings: Floats) -> Floats:
        # Not `@`: BLAS would wake its own threads, which then spin against ONNX Runtime's.
        products: Floats = np.einsum("nw,cw->nc", unit(embeddings), self.weight)
        return products + self.bias

    def probabilities(self, embeddings: Floats) -> Floats:
        logits = self.logits(embeddings)
        odds: Floats = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(
            {"weight": np.ascontiguousarray(self.weight), "bias": self.bias}
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(**safetensors.numpy.load(data))
