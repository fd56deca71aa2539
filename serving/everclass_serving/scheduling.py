"""How images that wait together share the processor."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field

import numpy as np

from everclass_core.head import Floats
from everclass_core.images import Pixels
from everclass_core.runtime import CUDA_BATCH_SIZES, Model

_MAX_CPU_BATCH = 16
_MAX_BATCH_SECONDS = 0.1
_WORTH_BATCHING = 0.95  # of an image's time alone; a batch makes its first image wait
_TRY_THE_OTHER_WAY = 16  # once in so many runs


class Pace:
    """Finds out, from the requests themselves, whether batches are faster on this processor.

    They are for a small network, whose time goes to fetching its weights.
    """

    def __init__(self) -> None:
        self._alone = self._batched = 0.0  # recent seconds for an image; 0 until one is timed
        self._runs = 0

    @property
    def batch_size(self) -> int:
        if not self._alone:
            return 1
        faster = self._batched < _WORTH_BATCHING * self._alone
        if faster == (self._runs % _TRY_THE_OTHER_WAY == 0):
            return 1
        return max(1, min(_MAX_CPU_BATCH, int(_MAX_BATCH_SECONDS / self._alone)))

    def note(self, images: int, seconds: float) -> None:
        self._runs += 1
        if images == 1:
            self._alone = _blend(self._alone, seconds)
        else:
            self._batched = _blend(self._batched, seconds / images)


def _blend(former: float, latest: float) -> float:
    return 0.75 * former + 0.25 * latest if former else latest


class CoreSharing:
    """For a CPU: each run gets a core, or all if some would idle."""

    def __init__(self, cores: int) -> None:
        self.threads = cores
        self._all_cores = threading.Lock()
        self._lent = 0
        self._trunk, self._pace = "", Pace()

    def batch_size(self, model: Model) -> int:
        """The most images that a thread should take at once."""
        return self._pace_of(model).batch_size if model.batch_independent else 1

    def embed(self, model: Model, pixels: Pixels, unanswered: int) -> Floats:
        if unanswered + self._lent < self.threads:
            with self._all_cores:
                return model.embed(pixels, wide=True)
        started = time.thread_time()  # which leaves out the time that others have the core
        embeddings = model.embed(pixels)
        self._pace_of(model).note(len(pixels), time.thread_time() - started)
        return embeddings

    def _pace_of(self, model: Model) -> Pace:
        if model.version.trunk_onnx != self._trunk:
            self._trunk, self._pace = model.version.trunk_onnx, Pace()
        return self._pace

    @contextmanager
    def lending_a_core(self) -> Iterator[None]:
        """For a load. A wide run goes at its slowest thread's pace, so one is let finish first."""
        self._lent += 1
        try:
            if self._all_cores.acquire(timeout=1):
                self._all_cores.release()
            yield
        finally:
            self._lent -= 1


@dataclass(frozen=True)
class _Waiting:
    model: Model
    pixels: Pixels
    embedding: Future[Floats] = field(default_factory=Future)


class Batching:
    """For a GPU. A batch is whatever arrived during the last one, so no image waits for company."""

    threads = 2 * max(CUDA_BATCH_SIZES)  # one batch is decoded while another runs

    def __init__(self) -> None:
        self._waiting: deque[_Waiting] = deque()
        self._running = False
        self._changed = threading.Condition()

    def batch_size(self, model: Model) -> int:
        """Each image is decoded on a thread of its own, and they meet in `embed`."""
        return 1

    def embed(self, model: Model, pixels: Pixels, unanswered: int) -> Floats:
        own = _Waiting(model, pixels)
        self._waiting.append(own)
        while batch := self._take_turn(own):
            try:
                _run(batch)
            finally:
                with self._changed:
                    self._running = False
                    self._changed.notify_all()
        return own.embedding.result()

    def lending_a_core(self) -> AbstractContextManager[None]:
        return nullcontext()

    def _take_turn(self, own: _Waiting) -> list[_Waiting]:
        """The oldest images of one version, or none if another thread has answered `own`."""
        with self._changed:
            self._changed.wait_for(lambda: own.embedding.done() or not self._running)
            if own.embedding.done():
                return []
            self._running, batch = True, [self._waiting.popleft()]
            while self._waiting and self._waiting[0].model is batch[0].model:
                if len(batch) == max(CUDA_BATCH_SIZES):
                    break
                batch.append(self._waiting.popleft())
            return batch


Scheduler = CoreSharing | Batching


def _run(batch: list[_Waiting]) -> None:
    try:
        pixels = np.concatenate([each.pixels for each in batch])
        embeddings = batch[0].model.embed(pixels, wide=True)  # in case it fell back to the CPU
    except Exception as error:
        for each in batch:
            each.embedding.set_exception(error)
    else:
        for at, each in enumerate(batch):
            each.embedding.set_result(embeddings[at : at + 1])
