"""Loading a version, ready to classify."""

import functools
import weakref
from dataclasses import dataclass

import numpy as np

from everclass_core.blobs.files import Blobs
from everclass_core.cache.arrays import Array
from everclass_core.errors import Unavailable
from everclass_core.imaging.decoding import Pixels
from everclass_core.imaging.patterns import probe_image
from everclass_core.inference.engine import Engine, Graph
from everclass_core.inference.head import Floats, LinearHead, VersionHead
from everclass_core.records.versions import Version
from everclass_core.settings import Device

# On a CPU, a batch pays only if fetching the weights takes much of the time: on small images.
_SMALL_IMAGE = 128


@dataclass(frozen=True)
class LoadedModel:
    """A version with its graphs and its head in memory."""

    version: Version
    trunk: Graph
    top: Graph
    head: VersionHead

    @property
    def on_cuda(self) -> bool:
        return self.trunk.on_cuda

    @property
    def parallel(self) -> bool:
        """Whether runs gain from going side by side, as on a CPU's cores, or should take turns."""
        return not self.on_cuda

    @property
    def batch_size(self) -> int:
        """How many images are worth gathering for one run."""
        if self.parallel and self.version.preprocessing.size > _SMALL_IMAGE:
            return 1
        return min(self.trunk.batch_size, self.top.batch_size)

    def embed(self, pixels: Pixels, *, wide: bool = False) -> Floats:
        return self.trunk.feed(self.top, pixels, wide=wide)


class ModelLoader:
    """Loads stored graphs. It keeps the last trunk and top, so a swap loads only what is new."""

    def __init__(self, blobs: Blobs, device: Device, cores: int = 1) -> None:
        self._blobs = blobs
        self.engine = Engine(device, cores)
        self._in_use = weakref.WeakValueDictionary[str, Graph]()
        self.trunk = functools.lru_cache(maxsize=1)(self.graph)
        self.top = functools.lru_cache(maxsize=1)(self.graph)
        self._warm_trunk = functools.lru_cache(maxsize=1)(self._run_trunk)
        self._warm_top = functools.lru_cache(maxsize=1)(self._run_top)

    def load(
        self, version: Version, trunk_onnx: str | None = None, top_onnx: str | None = None
    ) -> LoadedModel:
        """Returns a model that has run before, so that its first request is not a slow one.

        A variant's graphs may stand in for the version's own.
        """
        model = LoadedModel(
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

    def probe(self, model: LoadedModel) -> Floats:
        """Embeds the test pattern."""
        return self._warm_top(model.trunk, model.top, model.version.preprocessing.size)

    def graph(self, digest: str) -> Graph:
        """Loads a stored graph, unless it is still in use."""
        if (graph := self._in_use.get(digest)) is None:
            graph = self._in_use[digest] = self.engine.load(self._blobs.get(digest))
        return graph

    def _run_trunk(self, trunk: Graph, size: int) -> Array:
        return trunk.warm(probe_image(size))

    def _run_top(self, trunk: Graph, top: Graph, size: int) -> Floats:
        return top.warm(self._warm_trunk(trunk, size))
