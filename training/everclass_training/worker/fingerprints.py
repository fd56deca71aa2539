"""Knowing weights again that another processor has rounded differently, which a digest cannot.

Seeded random weights and resized position embeddings differ in their last bits between processors.
Fingerprints are stored, so the way that they are computed must not change.
"""

import numpy as np
import safetensors.numpy

from everclass_core.blobs import Blobs
from everclass_core.index.storage.index import Index

_FREQUENCIES = (0.7, 1.3, 1.9, 2.9)
_TOLERANCE = 1e-5  # rounding moves a fingerprint by about 1e-7, and other weights by about 1


def fingerprint_of(weights: bytes) -> list[float]:
    """Projections on a few fixed waves, to which every tensor adds alike, whatever its scale."""
    tensors = [tensor.ravel() for _, tensor in sorted(safetensors.numpy.load(weights).items())]
    longest = max((tensor.size for tensor in tensors), default=0)
    waves = np.cos(np.outer(_FREQUENCIES, np.arange(longest + len(tensors))))
    total = np.zeros(len(_FREQUENCIES))
    for shift, tensor in enumerate(tensors):
        values = tensor.astype(np.float64)
        if norm := np.linalg.norm(values):
            # The projection tells the tensor's direction, and the logarithm its scale.
            total += waves[:, shift : shift + values.size] @ values / norm
            total += waves[:, shift] * np.log(norm)
    return [float(each) for each in total]


def matches(weights: bytes, fingerprint: list[float]) -> bool:
    return bool(np.allclose(fingerprint_of(weights), fingerprint, rtol=0, atol=_TOLERANCE))


def take_fingerprints(index: Index, blobs: Blobs) -> None:
    """Of the starts' weights, which are the ones that a recipe can give again."""
    starts = [base for base in index.bases.all() if not base.phases]
    digests = {each for base in starts for each in (base.trunk_weights, base.learner_weights)}
    for digest in digests - index.fingerprints.all().keys():
        if digest and (weights := blobs.find(digest)):
            index.fingerprints.put(digest, fingerprint_of(weights))
