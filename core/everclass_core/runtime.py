"""Running an exported model on ONNX Runtime."""

import ctypes
import functools
import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from everclass_core.arrays import Array
from everclass_core.blobs import Blobs
from everclass_core.errors import Unavailable
from everclass_core.head import Floats, LinearHead, VersionHead
from everclass_core.images import Pixels
from everclass_core.records import Version
from everclass_core.settings import Device
from everclass_core.telemetry import disable_telemetry

log = logging.getLogger(__name__)

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


@functools.cache
def _gpu_present() -> bool:
    """Asks the driver, since ONNX Runtime lists CUDA as available on machines without it."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return not failed and count.value > 0


def uses_cuda(device: Device) -> bool:
    if device == "cuda" and not _gpu_present():
        raise _no_cuda()
    return device != "cpu" and _gpu_present()


def _no_cuda() -> Unavailable:
    return Unavailable(
        "no_cuda",
        "EVERCLASS_DEVICE=cuda, but ONNX Runtime cannot use a GPU: check the NVIDIA driver "
        "(CUDA 13), or set EVERCLASS_DEVICE=cpu.",
    )


class Graph:
    """An ONNX graph with one input and one output."""

    def __init__(self, onnx: bytes, device: Device) -> None:
        disable_telemetry()
        import onnxruntime  # only now, because it reads the telemetry switch on import

        options = onnxruntime.SessionOptions()
        # A trunk and a top run in turn; idle threads of the one must not spin against the other.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers: list[Any] = [CPU]
        if cuda := uses_cuda(device):
            onnxruntime.preload_dlls()
            providers.insert(0, (CUDA, {"cudnn_conv_algo_search": "HEURISTIC"}))
        self._session = onnxruntime.InferenceSession(onnx, options, providers=providers)
        self._session.disable_fallback()
        self._input = self._session.get_inputs()[0].name
        self.provider: str = self._session.get_providers()[0]
        if cuda and self.provider != CUDA:
            if device == "cuda":
                raise _no_cuda()
            log.warning("There is a GPU, but ONNX Runtime cannot use it: running on the CPU.")

    def __call__(self, batch: Array) -> Array:
        output: Array = self._session.run(None, {self._input: batch})[0]
        return output


@dataclass(frozen=True)
class Model:
    version: Version
    trunk: Graph
    top: Graph
    head: VersionHead

    def embed(self, pixels: Pixels) -> Floats:
        return self.top(self.trunk(pixels))


class ModelLoader:
    """Keeps the last graphs, which successive versions share, so a swap loads only what is new."""

    def __init__(self, blobs: Blobs, device: Device) -> None:
        self._blobs = blobs
        self._device = device
        self.trunk = functools.lru_cache(maxsize=1)(self._graph)
        self.top = functools.lru_cache(maxsize=1)(self._graph)

    def load(self, version: Version) -> Model:
        """Returns a model that has run once, so that its first request is not a slow one."""
        model = Model(
            version,
            self.trunk(version.trunk_onnx),
            self.top(version.top_onnx),
            VersionHead.of(version, LinearHead.from_bytes(self._blobs.get(version.head))),
        )
        size = version.preprocessing.size
        answer = model.head.probabilities(model.embed(np.zeros((1, size, size, 3), np.uint8)))
        if answer.shape != (1, len(version.classes)) or not np.isfinite(answer).all():
            raise Unavailable(
                "bad_model", "The model gives no valid probabilities: use another version."
            )
        return model

    def _graph(self, digest: str) -> Graph:
        return Graph(self._blobs.get(digest), self._device)
