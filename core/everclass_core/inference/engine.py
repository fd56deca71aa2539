"""The inference engine: the one module that opens ONNX Runtime's sessions."""

import functools
import logging
import threading
import weakref
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import numpy as np

from everclass_core.cache.arrays import Array
from everclass_core.errors import Unavailable
from everclass_core.inference.gpu import GpuSession
from everclass_core.process.machine import gpu_present
from everclass_core.process.telemetry import disable_telemetry
from everclass_core.settings import Device

log = logging.getLogger(__name__)

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"

CUDA_BATCH_SIZES = (1, 4, 16, 32)
"""On CUDA each new size is planned anew, which is slow, so only these are run."""
_CPU_BATCH_SIZE = 16

REPLAYABLE = "everclass: may be replayed as a CUDA graph"
"""A variant's `doc_string`. A version's own graphs run plainly, as they are the last resort."""

_CUDA_OPTIONS = {
    "cudnn_conv_algo_search": "HEURISTIC",
    "cudnn_conv_use_max_workspace": "0",  # or a convolution may take gigabytes
    "arena_extend_strategy": "kSameAsRequested",  # rather than by doubling
}

_setting_up = threading.Lock()


class Graph:
    """A loaded ONNX graph with one input and one output, which takes a batch of any size."""

    provider: str

    def __init__(self, sizes: tuple[int, ...]) -> None:
        self._sizes = sizes  # to which a batch is cut and padded; with none, it runs as it comes
        self.batch_size = max(sizes, default=_CPU_BATCH_SIZE)
        """The most images that are worth gathering for one run."""
        self._warmed: dict[int, Array] = {}

    @property
    def on_cuda(self) -> bool:
        return self.provider == CUDA

    def __call__(self, batch: Array, *, wide: bool = False) -> Array:
        raise NotImplementedError

    def feed(self, following: "Graph", batch: Array, *, wide: bool = False) -> Array:
        """Computes `following(self(batch))`, with what passes between them left on a GPU."""
        return following(self(batch, wide=wide), wide=wide)

    def warm(self, one: Array) -> Array:
        """Runs an image in each way that a request may, since the first such run is slow.

        The output is remembered, so a graph that many models share is warmed once.
        """
        if (key := hash(one.tobytes())) not in self._warmed:
            self._prepare(one)
            self._warmed[key] = self(one)
        return self._warmed[key]

    def _prepare(self, one: Array) -> None:
        pass


class _OnCpu(Graph):
    """A run stays on the calling thread, and several threads may run at once.

    An image for each core is the most that a machine can do. A `wide` run spreads over the engine's
    cores instead, which answers one image sooner. ONNX Runtime needs a session for each of the two.
    """

    provider = CPU

    def __init__(self, narrow: Any, wide: Any, sizes: tuple[int, ...]) -> None:
        super().__init__(sizes)
        self._narrow, self._wide, self._input = narrow, wide, narrow.get_inputs()[0].name

    def __call__(self, batch: Array, *, wide: bool = False) -> Array:
        session = self._wide if wide else self._narrow
        return _in_sizes(self._sizes, batch, lambda part: session.run(None, {self._input: part})[0])

    def _prepare(self, one: Array) -> None:
        if self._wide is not self._narrow:
            self(one, wide=True)


class _OnGpu(Graph):
    provider = CUDA

    def __init__(self, session: GpuSession) -> None:
        super().__init__(CUDA_BATCH_SIZES)
        self.session = session

    def __call__(self, batch: Array, *, wide: bool = False) -> Array:
        return _in_sizes(self._sizes, batch, self.session.run)

    def feed(self, following: Graph, batch: Array, *, wide: bool = False) -> Array:
        if not isinstance(following, _OnGpu):
            return super().feed(following, batch, wide=wide)
        then = following.session
        return _in_sizes(self._sizes, batch, lambda part: self.session.run(part, then))

    def _prepare(self, one: Array) -> None:
        # The largest first, so that the others fit into the memory that it takes.
        batches = [one.repeat(count, axis=0) for count in reversed(self._sizes)]
        for batch in batches:
            self(batch)
        self.session.capture(batches)


class Engine:
    """Loads graphs, on a GPU if `device` allows that and ONNX Runtime can use one."""

    def __init__(self, device: Device, cores: int = 1) -> None:
        if device == "cuda" and not gpu_present():
            raise _no_cuda()
        self._device = device
        self._cores = cores
        self._in_use = weakref.WeakValueDictionary[str, Graph]()
        self._loading = weakref.WeakValueDictionary[str, threading.Lock]()
        self._lock = threading.Lock()

    @functools.cached_property
    def has_gpu(self) -> bool:
        """Tries a tiny graph, since a driver says nothing of the CUDA libraries."""
        if self._device == "cpu" or not gpu_present():
            return False
        example = files(_onnxruntime()).joinpath("datasets", "mul_1.onnx").read_bytes()
        return self._cuda_session(example) is not None

    def shared(self, digest: str, read: Callable[[str], bytes]) -> Graph:
        """Loads the graph with this digest, unless it is in use already, by whichever model."""
        with self._lock:
            loading = self._loading.setdefault(digest, threading.Lock())
        with loading:
            if (graph := self._in_use.get(digest)) is None:
                graph = self._in_use[digest] = self.load(read(digest))
            return graph

    def load(self, onnx: bytes) -> Graph:
        # Operators' names are plain text in the file, and parsing it would take a second copy.
        if self.has_gpu and b"QuantizeLinear" in onnx:
            # A CUDA session would hand these operators to the CPU one by one, and not say so.
            log.warning("ONNX Runtime cannot run int8 on a GPU: this graph runs on the CPU.")
        elif self.has_gpu and (session := self._cuda_session(onnx)):
            return _OnGpu(session)
        narrow = _session(onnx, cuda=False, threads=1)
        wide = narrow if self._cores == 1 else _session(onnx, cuda=False, threads=self._cores)
        # Dynamic int8 scales a batch as a whole, so an image's answer would depend on the others.
        return _OnCpu(narrow, wide, (1,) if b"DynamicQuantizeLinear" in onnx else ())

    def _cuda_session(self, onnx: bytes) -> GpuSession | None:
        opening = functools.partial(_session, onnx, True, 1)
        session = GpuSession(_onnxruntime(), opening, capture=REPLAYABLE.encode() in onnx)
        if session.provider == CUDA:
            return session
        if self._device == "cuda":
            raise _no_cuda()
        log.warning("There is a GPU, but ONNX Runtime cannot use it: running on the CPU.")
        return None


def engine_name() -> str:
    return f"ONNX Runtime {_onnxruntime().__version__}"


def in_float16(model: Any) -> Any:
    """Converts a parsed ONNX model to float16. Its input and its output keep their types."""
    _onnxruntime()
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    del model.graph.value_info[:]  # the exporter's types and shapes, which no longer hold
    converted = convert_float_to_float16(model, keep_io_types=True)
    OnnxModel.graph_topological_sort(converted.graph)  # it appends its casts at the end
    return converted


def _no_cuda() -> Unavailable:
    return Unavailable(
        "no_cuda",
        "EVERCLASS_DEVICE=cuda, but ONNX Runtime cannot use a GPU: check the NVIDIA driver "
        "(CUDA 13), or set EVERCLASS_DEVICE=cpu.",
    )


def _in_sizes(sizes: tuple[int, ...], batch: Array, run: Callable[[Array], Array]) -> Array:
    if not sizes or len(batch) in sizes:
        return run(batch)
    outputs = []
    for start in range(0, len(batch), sizes[-1]):
        part = batch[start : start + sizes[-1]]
        size = next(each for each in sizes if each >= len(part))
        padded = np.concatenate([part, part[:1].repeat(size - len(part), axis=0)])
        outputs.append(run(padded)[: len(part)])
    return np.concatenate(outputs)


def _onnxruntime() -> Any:
    with _setting_up:
        return _set_up()


@functools.cache
def _set_up() -> Any:
    disable_telemetry()
    import onnxruntime as ort  # only now, because it reads the telemetry switch on import

    # One arena for all sessions' working memory; one each would cost a third more in all.
    arena = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    ort.create_and_register_allocator(arena, ort.OrtArenaCfg({"arena_extend_strategy": 0}))
    return ort


def _session(onnx: bytes, cuda: bool, threads: int, capture: bool = False) -> Any:
    onnxruntime = _onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # it would take a further block for each batch size
    options.add_session_config_entry("session.use_env_allocators", "1")
    # Weights stay out of the arena, which never shrinks.
    options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    # A trunk and a top run in turn; idle threads of the one must not spin against the other.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    providers: list[Any] = [CPU]
    if cuda:
        onnxruntime.preload_dlls()
        providers.insert(0, (CUDA, _CUDA_OPTIONS | {"enable_cuda_graph": str(int(capture))}))
    session = onnxruntime.InferenceSession(onnx, options, providers=providers)
    session.disable_fallback()
    session._model_bytes = None  # a second copy of the weights, kept only for that fallback
    return session
