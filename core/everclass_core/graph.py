"""One exported graph on ONNX Runtime."""

import functools
import logging
import threading
from typing import Any

from everclass_core.arrays import Array
from everclass_core.errors import Unavailable
from everclass_core.machine import gpu_present
from everclass_core.settings import Device
from everclass_core.telemetry import disable_telemetry

log = logging.getLogger(__name__)

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"

_setting_up = threading.Lock()


def uses_cuda(device: Device) -> bool:
    if device == "cuda" and not gpu_present():
        raise _no_cuda()
    return device != "cpu" and gpu_present()


def _no_cuda() -> Unavailable:
    return Unavailable(
        "no_cuda",
        "EVERCLASS_DEVICE=cuda, but ONNX Runtime cannot use a GPU: check the NVIDIA driver "
        "(CUDA 13), or set EVERCLASS_DEVICE=cpu.",
    )


class Graph:
    """An ONNX graph with one input and one output.

    On a CPU, a run stays on the calling thread, and several threads may run at once: an image for
    each core is the most that a machine can do. A `wide` run spreads over `cores` instead, which
    answers one image sooner. ONNX Runtime needs a session for each of the two.
    """

    def __init__(self, onnx: bytes, device: Device, cores: int = 1) -> None:
        cuda = uses_cuda(device)
        self._narrow = _session(onnx, cuda, threads=1)
        self.provider: str = self._narrow.get_providers()[0]
        if cuda and self.provider != CUDA:
            if device == "cuda":
                raise _no_cuda()
            log.warning("There is a GPU, but ONNX Runtime cannot use it: running on the CPU.")
        self.on_cuda = self.provider == CUDA
        one_will_do = self.on_cuda or cores == 1
        self._wide = self._narrow if one_will_do else _session(onnx, False, threads=cores)
        self._input = self._narrow.get_inputs()[0].name
        self._output = self._narrow.get_outputs()[0].name

    def __call__(self, batch: Array, *, wide: bool = False) -> Array:
        output: Array = (self._wide if wide else self._narrow).run(None, {self._input: batch})[0]
        return output

    def feed(self, following: "Graph", batch: Array, *, wide: bool = False) -> Array:
        """`following(self(batch))`, with what passes between them left on the device."""
        first, second = (each._wide if wide else each._narrow for each in (self, following))
        start, end = first.io_binding(), second.io_binding()
        start.bind_cpu_input(self._input, batch)
        start.bind_output(self._output, "cuda" if self.on_cuda else "cpu")
        first.run_with_iobinding(start)
        end.bind_ortvalue_input(following._input, start.get_outputs()[0])
        end.bind_output(following._output, "cpu")
        second.run_with_iobinding(end)
        output: Array = end.copy_outputs_to_cpu()[0]
        return output


@functools.cache
def _onnxruntime() -> Any:
    disable_telemetry()
    import onnxruntime as ort  # only now, because it reads the telemetry switch on import

    # One arena for all sessions' working memory; one each would cost a third more in all.
    arena = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    ort.create_and_register_allocator(arena, ort.OrtArenaCfg({"arena_extend_strategy": 0}))
    return ort


def _session(onnx: bytes, cuda: bool, threads: int) -> Any:
    with _setting_up:
        onnxruntime = _onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = cuda
    options.add_session_config_entry("session.use_env_allocators", "1")
    # Weights stay out of the arena, which never shrinks.
    options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    # A trunk and a top run in turn; idle threads of the one must not spin against the other.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    providers: list[Any] = [CPU]
    if cuda:
        onnxruntime.preload_dlls()
        providers.insert(0, (CUDA, {"cudnn_conv_algo_search": "HEURISTIC"}))
    session = onnxruntime.InferenceSession(onnx, options, providers=providers)
    session.disable_fallback()
    session._model_bytes = None  # a second copy of the weights, kept only for that fallback
    return session
