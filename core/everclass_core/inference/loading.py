"""Loading a version, ready to classify."""

from dataclasses import dataclass

import numpy as np

from everclass_core.blobs.files import Blobs
from everclass_core.errors import Unavailable
from everclass_core.imaging.decoding import Pixels
from everclass_core.imaging.patterns import probe_image
from everclass_core.inference.engine import Engine, Graph
from everclass_core.inference.head import Floats, LinearHead, VersionHead
from everclass_core.records.versions import Version
from everclass_core.settings import Device

# On a CPU, a batch pays only if fetching the weights takes much of the time: on small images.
_SMALL_IMAGE = 128


def batch_size_for(trunk: Graph, top: Graph, image_size: int) -> int:
    """How many images are worth gathering for one run."""
    if not trunk.on_cuda and image_size > _SMALL_IMAGE:
        return 1
    return min(trunk.batch_size, top.batch_size)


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
        return batch_size_for(self.trunk, self.top, self.version.preprocessing.size)

    def embed(self, pixels: Pixels, *, wide: bool = False) -> Floats:
        return self.trunk.feed(self.top, pixels, wide=wide)


class ModelLoader:
    """Loads stored graphs. Loaders with one engine share each graph for as long as it is in use."""

    def __init__(self, blobs: Blobs, engine: Engine | Device, cores: int = 1) -> None:
        self._blobs = blobs
        self.engine = Engine(engine, cores) if isinstance(engine, str) else engine
        self._last: dict[str, Graph] = {}

    def load(
        self, version: Version, trunk_onnx: str | None = None, top_onnx: str | None = None
    ) -> LoadedModel:
        """Returns a model that has run before, so that its first request is not a slow one.

        A variant's graphs may stand in for the version's own.
        """
        model = LoadedModel(
            version,
            self.graph(trunk_onnx or version.trunk_onnx),
            self.graph(top_onnx or version.top_onnx),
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
        return model.top.warm(model.trunk.warm(probe_image(model.version.preprocessing.size)))

    def trunk(self, digest: str) -> Graph:
        """Loads a graph, and keeps it until another trunk is asked for."""
        graph = self._last["trunk"] = self.graph(digest)
        return graph

    def top(self, digest: str) -> Graph:
        """Loads a graph, and keeps it until another top is asked for."""
        graph = self._last["top"] = self.graph(digest)
        return graph

    def graph(self, digest: str) -> Graph:
        """Loads a stored graph, unless it is still in use."""
        return self.engine.shared(digest, self._blobs.get)
