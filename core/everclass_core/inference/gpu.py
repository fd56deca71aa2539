"""Running ONNX Runtime's sessions on CUDA: on one thread, between buffers that never move.

ONNX Runtime keeps a captured CUDA graph for each thread, and a capture fails if another thread
allocates or frees meanwhile. One run at a time also bounds a process's memory on the card: each
session's arena reaches its peak when it is warmed, and all sessions share the buffers.
"""

import functools
import logging
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from everclass_core.cache.arrays import Array

log = logging.getLogger(__name__)

Value = TypeVar("Value")

_DEVICE = "cuda"
_UNCAPTURED = -1  # the id under which a run is neither captured nor replayed
_TIMED_RUNS = 3

_calls = SimpleQueue[Callable[[], object]]()
_allocating = threading.Lock()  # held to open a session, and to capture
_buffers = weakref.WeakValueDictionary[tuple[object, ...], Any]()
_failed_captures: list[Any] = []  # closing such a session can end the process


@dataclass
class _Binding:
    """A session's input and output for one batch size."""

    io: Any
    input: Any
    output: Any
    replays: bool = False


@dataclass
class _OnCard:
    session: Any
    bindings: dict[tuple[int, ...], _Binding] = field(default_factory=dict)  # by the input's shape

    def close(self) -> None:
        self.session, self.bindings = None, {}


class GpuSession:
    """A session that any thread may call. `open_session` is told whether it must allow capture."""

    def __init__(self, ort: Any, open_session: Callable[[bool], Any], *, capture: bool) -> None:
        self._ort = ort
        self._reopen = open_session if capture and not _failed_captures else None
        with _allocating:
            _thread()
            self._own = _OnCard(self._open(open_session))
        weakref.finalize(self, _calls.put, self._own.close).atexit = False
        session = self._own.session
        self.provider: str = session.get_providers()[0]
        self._input, self._output = session.get_inputs()[0].name, session.get_outputs()[0].name

    @property
    def replayed_sizes(self) -> list[int]:
        return sorted(shape[0] for shape, each in self._own.bindings.items() if each.replays)

    def run(self, batch: Array, following: "GpuSession | None" = None) -> Array:
        """Runs a batch, and then `following` on its output, which stays on the card."""
        return _on_gpu_thread(lambda: self._run(batch, following))

    def capture(self, batches: list[Array]) -> None:
        """Replays these sizes as CUDA graphs from now on, where that is right and faster."""
        with _allocating:
            reopen, self._reopen = self._reopen, None
            if reopen is None:
                return
            try:
                for batch in batches:
                    _on_gpu_thread(functools.partial(self._capture, batch))
            except Exception as error:  # ONNX Runtime's exceptions share no base class
                log.warning("No CUDA graph could be captured, so none is replayed: %s", error)
                _failed_captures.append((self._own.session, self._own.bindings))
                plain = _OnCard(reopen(False))
                _on_gpu_thread(lambda: vars(self._own).update(vars(plain)))

    def _open(self, open_session: Callable[[bool], Any]) -> Any:
        if self._reopen:
            try:
                return open_session(True)
            except Exception as error:  # such as for an operator that CUDA lacks
                log.info("This graph cannot be replayed as a CUDA graph: %s", error)
                self._reopen = None
        return open_session(False)

    def _run(self, batch: Array, following: "GpuSession | None" = None) -> Array:
        binding = self._binding(batch.shape, lambda: batch)
        binding.input.update_inplace(batch)
        output = self._launch(binding)
        if following:
            binding = following._binding(tuple(output.shape()), output.numpy)
            if binding.input is not output:
                binding.input.update_inplace(output.numpy())
            output = following._launch(binding)
        return np.array(output.numpy())

    def _launch(self, binding: _Binding) -> Any:
        options = self._ort.RunOptions()
        graph_id = binding.input.shape()[0] if binding.replays else _UNCAPTURED
        options.add_run_config_entry("gpu_graph_id", str(graph_id))
        self._own.session.run_with_iobinding(binding.io, options)
        return binding.output

    def _binding(self, shape: tuple[int, ...], example: Callable[[], Array]) -> _Binding:
        """Binds the buffers for a size. A trunk's output is then the input of each of its tops."""
        own = self._own
        if shape not in own.bindings:
            options, batch = self._ort.RunOptions(), example()
            options.add_run_config_entry("gpu_graph_id", str(_UNCAPTURED))
            (result,) = own.session.run(None, {self._input: batch}, options)
            alike = (result.shape, result.dtype) == (batch.shape, batch.dtype)
            made = _Binding(
                own.session.io_binding(), self._buffer(batch), self._buffer(result, second=alike)
            )
            made.io.bind_ortvalue_input(self._input, made.input)
            made.io.bind_ortvalue_output(self._output, made.output)
            own.bindings[shape] = made
        return own.bindings[shape]

    def _buffer(self, like: Array, *, second: bool = False) -> Any:
        if (buffer := _buffers.get(key := (like.shape, like.dtype, second))) is None:
            allocate = self._ort.OrtValue.ortvalue_from_shape_and_type
            buffer = _buffers[key] = allocate(like.shape, like.dtype.type, _DEVICE, 0)
        return buffer

    def _capture(self, batch: Array) -> None:
        other = np.roll(batch, 1)
        expected, binding = self._run(other), self._own.bindings[batch.shape]
        plain = min(_seconds(lambda: self._run(batch)) for _ in range(_TIMED_RUNS))
        binding.replays, wins = True, False
        try:
            replayed = min(_seconds(lambda: self._run(batch)) for _ in range(_TIMED_RUNS + 1))
            error = np.abs(self._run(other).astype(np.float32) - expected).max()
            wins = bool(replayed < plain and error <= 1e-3 * np.abs(expected).max())
        finally:
            binding.replays = wins


def seconds_on_gpu(run: Callable[[], object]) -> float:
    """Times a call by the clock, while no other of this process's runs is on the card."""
    return _on_gpu_thread(lambda: _seconds(run))


def _seconds(run: Callable[[], object]) -> float:
    began = time.perf_counter()
    run()
    return time.perf_counter() - began


def _on_gpu_thread(work: Callable[[], Value]) -> Value:
    if threading.current_thread() is _thread():
        return work()
    outcome = Future[Value]()

    def call() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    _calls.put(call)
    return outcome.result()


@functools.cache
def _thread() -> threading.Thread:
    """Not an executor, whose lock a finalizer could find held by its own thread."""

    def serve() -> None:
        while True:
            _calls.get()()

    thread = threading.Thread(target=serve, name="gpu", daemon=True)
    thread.start()
    return thread
