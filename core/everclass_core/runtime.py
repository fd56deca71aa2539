"""Loading a version, ready to classify."""

import functools
import weakref
from dataclasses import dataclass

import numpy as np

from everclass_core.arrays import Array
from everclass_core.blobs import Blobs
from everclass_core.errors import Unavailable
from everclass_core.graph import CUDA_BATCH_SIZES, Graph
from everclass_core.head import Floats, LinearHead, VersionHead
from everclass_core.images import Pixels
from everclass_core.patterns import probe_image
from everclass_core.records import Version
from everclass_core.settings import Device

__all__ = ["CUDA_BATCH_SIZES", "Model", "ModelLoader"]


@dataclass(frozen=True)
class Model:
    version: Version
    trunk: Graph
    top: Graph
    head: VersionHead

    @property
    def on_cuda(self) -> bool:
        return self.trunk.on_cuda

    @property
    def batch_independent(self) -> bool:
        """Whether images can share a run. If not, `embed` runs them one after another."""
        return self.trunk.batch_independent and self.top.batch_independent

    @property
    def batch_sizes(self) -> tuple[int, ...]:
        """The sizes to which `embed` cuts and pads a batch. Empty if it runs as it comes."""
        return self.trunk.batch_sizes or self.top.batch_sizes

    def embed(self, pixels: Pixels, *, wide: bool = False) -> Floats:
        return self.trunk.feed(self.top, pixels, wide=wide)


class ModelLoader:
    """Keeps the last graphs, which successive versions share, so a swap loads only what is new."""

    def __init__(self, blobs: Blobs, device: Device, cores: int = 1) -> None:
        self._blobs = blobs
        self._device = device
        self._cores = cores
        self._in_use = weakref.WeakValueDictionary[str, Graph]()
        self.trunk = functools.lru_cache(maxsize=1)(self._graph)
        self.top = functools.lru_cache(maxsize=1)(self._graph)
        self._warm_trunk = functools.lru_cache(maxsize=1)(self._run_trunk)
        self._warm_top = functools.lru_cache(maxsize=1)(self._run_top)

    def load(
        self, version: Version, trunk_onnx: str | None = None, top_onnx: str | None = None
    ) -> Model:
        """Returns a model that has run before, so that its first request is not a slow one.

        A variant's graphs may stand in for the version's own.
        """
        model = Model(
            version,
            self.trunk(trunk_onnx or version.trunk_onnx),
            self.top(top_onnx or version.top_onnx),
            VersionHead.of(version, LinearHead.from_bytes(self._blobs.get(version.head))),
        )
        answer = model.head.probabilities(self.probe(model))
        if answer.shape != (1, len(version.classes)) or not np.isfinite(answer).all():
            raise Unavailable(
                "bad_model", "The model gives no valid probabilities: use another version."
            )
        return model

    def probe(self, model: Model) -> Floats:
        """Its embedding of the test pattern."""
        return self._warm_top(model.trunk, model.top, model.version.preprocessing.size)

    def _graph(self, digest: str) -> Graph:
        if (graph := self._in_use.get(digest)) is None:
            graph = self._in_use[digest] = Graph(self._blobs.get(digest), self._device, self._cores)
        return graph

    def _run_trunk(self, trunk: Graph, size: int) -> Array:
        return trunk.warm(probe_image(size))

    def _run_top(self, trunk: Graph, top: Graph, size: int) -> Floats:
        return top.warm(self._warm_trunk(trunk, size))
