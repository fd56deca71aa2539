"""The queue between the event loop and the threads that decode images and run the model."""

import asyncio
import math
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from everclass_core.blobs import digest_of
from everclass_core.errors import EverclassError
from everclass_core.head import Floats
from everclass_core.images import Pixels, decode
from everclass_core.runtime import Model
from everclass_serving.scheduling import Scheduler

_MAX_BATCH_BYTES = 2**20  # decoding more would hold a batch up for longer than it gains


class Scores(NamedTuple):
    digest: str
    embedding: Floats
    probabilities: Floats
    familiarity: np.float32


Result = Scores | Exception


class _Waiting(NamedTuple):
    model: Model
    data: bytes
    result: asyncio.Future[Result]


class InferenceQueue:
    """A free thread takes its share of what waits, so no image ever waits for company."""

    def __init__(self, scheduler: Scheduler, threads: int, max_pixels: int) -> None:
        self._scheduler = scheduler
        self._max_pixels = max_pixels
        self.threads = threads
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="classify")
        self._lock = threading.Lock()
        self._waiting: deque[_Waiting] = deque()
        self._unanswered = self._working = 0  # images, and threads

    def put(self, model: Model, data: bytes) -> asyncio.Future[Result]:
        """Cancelling the result takes the image out of the queue."""
        result = asyncio.get_running_loop().create_future()
        with self._lock:
            self._waiting.append(_Waiting(model, data, result))
            self._unanswered += 1
            if self._working < self.threads:
                self._working += 1
                # Once the caller has put all of its images, or the first would seem to be alone.
                result.get_loop().call_soon(self._pool.submit, self._work)
        return result

    def _work(self) -> None:
        while batch := self._take():
            results = self._run(batch)
            with self._lock:
                self._unanswered -= len(batch)
            with suppress(RuntimeError):  # the loop has closed
                batch[0].result.get_loop().call_soon_threadsafe(_deliver, batch, results)

    def _take(self) -> list[_Waiting]:
        """The oldest images, all for one version. With none, the thread's work is over."""
        batch: list[_Waiting] = []
        room = _MAX_BATCH_BYTES
        with self._lock:
            share = math.ceil(self._unanswered / self.threads)
            while self._waiting:
                model, data, result = self._waiting[0]
                if batch and (
                    len(batch) >= min(share, self._scheduler.batch_size(batch[0].model))
                    or model is not batch[0].model
                    or len(data) > room
                ):
                    break
                if result.cancelled():
                    self._waiting.popleft()
                    self._unanswered -= 1
                else:
                    batch.append(self._waiting.popleft())
                    room -= len(data)
            if not batch:
                self._working -= 1
        return batch

    def _run(self, batch: list[_Waiting]) -> list[Result]:
        """An image that cannot be decoded fails alone."""
        model = batch[0].model
        results: dict[int, Result] = {}
        pixels: dict[int, Pixels] = {}
        for at, each in enumerate(batch):
            try:
                pixels[at] = decode(each.data, model.version.preprocessing.size, self._max_pixels)
            except EverclassError as error:  # anew, as its traceback holds a half-decoded image
                results[at] = type(error)(error.code, error.message)
            except Exception as error:
                results[at] = error
        if pixels:
            try:
                stacked = np.stack([*pixels.values()])
                embeddings = self._scheduler.embed(model, stacked, self._unanswered)
                scores = model.head.probabilities(embeddings), model.head.familiarity(embeddings)
                for at, *own in zip(pixels, embeddings, *scores, strict=True):
                    results[at] = Scores(digest_of(batch[at].data), *own)
            except Exception as error:
                results |= dict.fromkeys(pixels, error)
        return [results[at] for at in range(len(batch))]


def _deliver(batch: list[_Waiting], results: list[Result]) -> None:
    for each, result in zip(batch, results, strict=True):
        if not each.result.cancelled():
            each.result.set_result(result)
