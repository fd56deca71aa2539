"""Which dtype is faster on this machine: timed once, and remembered in the work folder."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from everclass_core.blobs.files import digest_of
from everclass_core.inference.engine import engine_name
from everclass_core.inference.gpu import seconds_on_gpu
from everclass_core.process.machine import gpu_memory, processor
from everclass_core.records.variants import VariantGraphs

_ROUNDS, _ENOUGH_ROUNDS, _ENOUGH_SECONDS = 15, 3, 1


def speed_up(
    usual: Callable[[], object], other: Callable[[], object], on_gpu: bool = False
) -> float:
    """Times how much faster `other` is, by turns, and so that traffic does not sway it."""
    seconds, pairs = seconds_on_gpu if on_gpu else _cpu_seconds, list[tuple[float, float]]()
    while len(pairs) < (_ROUNDS if sum(map(sum, pairs)) < _ENOUGH_SECONDS else _ENOUGH_ROUNDS):
        pairs.append((seconds(usual), seconds(other)))
    return statistics.median(slow / fast for slow, fast in pairs)


def _cpu_seconds(run: Callable[[], object]) -> float:
    began = time.thread_time()
    run()
    return max(time.thread_time() - began, 1e-9)


class Timings:
    """Remembers each variant's speed-up, for all processes of a replica."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._known: dict[Path, float] = {}

    def find(self, graphs: VariantGraphs) -> float | None:
        if (path := self._path(graphs)) not in self._known:
            with suppress(OSError, ValueError):
                self._known[path] = float(path.read_text())
        return self._known.get(path)

    def keep(self, graphs: VariantGraphs, ratio: float) -> float:
        """Returns the ratio that holds: of a replica's processes, the first decides for all."""
        path = self._path(graphs)
        with suppress(OSError):  # another was first, or the disk is full
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=path.parent) as whole:
                print(ratio, file=whole, flush=True)
                os.link(whole.name, path)
        return self._known.setdefault(path, self.find(graphs) or ratio)

    def _path(self, graphs: VariantGraphs) -> Path:
        """Names a timing's file. The top has no say, since each phase's has the same shape."""
        key = processor(), gpu_memory(), engine_name(), graphs.trunk_onnx, graphs.origin
        return self._folder / digest_of(repr(key).encode())[:32]
