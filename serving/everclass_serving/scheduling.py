"""How images that wait together share the processor. Each waits on a thread of its own."""

import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field

import numpy as np

from everclass_core.head import Floats
from everclass_core.images import Pixels
from everclass_core.runtime import CUDA_BATCH_SIZES, Model


class CoreSharing:
    """For a CPU, where batches gain little: each image gets a core, or all if some would idle."""

    def __init__(self, cores: int) -> None:
        self.threads = cores
        self._all_cores = threading.Lock()
        self._lent = 0

    def embed(self, model: Model, pixels: Pixels, unanswered: int) -> Floats:
        if unanswered + self._lent >= self.threads:
            return model.embed(pixels[None])
        with self._all_cores:
            return model.embed(pixels[None], wide=True)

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
    size = next(each for each in CUDA_BATCH_SIZES if each >= len(batch))
    images = [each.pixels for each in batch]
    try:
        padded = np.stack(images + images[:1] * (size - len(batch)))
        embeddings = batch[0].model.embed(padded, wide=True)  # in case it fell back to the CPU
    except Exception as error:
        for each in batch:
            each.embedding.set_exception(error)
    else:
        for at, each in enumerate(batch):
            each.embedding.set_result(embeddings[at : at + 1])
