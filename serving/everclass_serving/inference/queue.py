"""The queue between the event loop and the threads that decode images and run the model."""

import asyncio
import math
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from everclass_core.blobs.files import digest_of
from everclass_core.errors import EverclassError
from everclass_core.imaging.decoding import Pixels, decode
from everclass_core.inference.head import Floats
from everclass_core.inference.loading import LoadedModel

_MIN_IMAGES_AT_A_TIME = 8
_MAX_DECODED = 128  # images that wait for a GPU: several full batches


class ModelOutput(NamedTuple):
    """What a model makes of one image."""

    digest: str
    embedding: Floats
    probabilities: Floats
    familiarity: np.float32


Result = ModelOutput | Exception


class _Decoded(NamedTuple):
    model: LoadedModel
    digest: str
    pixels: Pixels
    result: Future[Result]


class InferenceQueue:
    """Decodes images on `threads` threads, and runs each as its model prefers.

    A parallel model runs on those same threads, each taking its share of what waits, and over all
    `cores` if some would idle. Any other runs on a further thread, on whatever was decoded during
    its last run. So no image ever waits for company.
    """

    def __init__(self, cores: int, threads: int, max_pixels: int) -> None:
        self._cores = cores
        self._threads = threads
        self._max_pixels = max_pixels
        self._pool = ThreadPoolExecutor(threads, "classify")
        self._unanswered: set[Future[Result]] = set()
        self._all_cores = threading.Lock()
        self._lent_cores = 0
        self._batcher = ThreadPoolExecutor(1, "batch")
        self._decoded: dict[Future[Result], _Decoded] = {}
        self._taking = threading.Lock()
        self._room = threading.Semaphore(_MAX_DECODED)

    def enough_for(self, model: LoadedModel) -> int:
        """How many images keep it busy: a batch for each thread, or one batch behind another."""
        return max(
            _MIN_IMAGES_AT_A_TIME, model.batch_size * (self._threads if model.parallel else 2)
        )

    def put(self, model: LoadedModel, files: Sequence[bytes]) -> list[asyncio.Future[Result]]:
        """Queues images, each of which fails alone. Cancelling a result takes its image out."""
        results = [Future[Result]() for _ in files]
        self._unanswered.update(results)  # all at once, or the first would seem to be alone
        for data, result in zip(files, results, strict=True):
            result.add_done_callback(self._unanswered.discard)
            self._pool.submit(self._decode, model, data, result)
        return [asyncio.wrap_future(result) for result in results]

    @contextmanager
    def lending_a_core(self) -> Iterator[None]:
        """Counts a core as busy with a load, after letting a run on all cores finish."""
        self._lent_cores += 1
        try:
            if self._all_cores.acquire(timeout=1):
                self._all_cores.release()
            yield
        finally:
            self._lent_cores -= 1

    def _decode(self, model: LoadedModel, data: bytes, result: Future[Result]) -> None:
        if not result.set_running_or_notify_cancel():
            return
        try:
            pixels = decode(data, model.version.preprocessing.size, self._max_pixels)
        except EverclassError as error:  # anew, as its traceback holds a half-decoded image
            result.set_result(type(error)(error.code, error.message))
        except Exception as error:
            result.set_result(error)
        else:
            self._schedule(_Decoded(model, digest_of(data), pixels, result))

    def _schedule(self, image: _Decoded) -> None:
        model, backlog = image.model, len(self._unanswered)
        share = min(model.batch_size, math.ceil(backlog / self._threads))
        if not model.parallel:
            self._room.acquire()
            self._decoded[image.result] = image
            turn = self._batcher.submit(self._run_with_others, image, model.batch_size)
            turn.add_done_callback(lambda _: self._room.release())
        elif share > 1:
            self._decoded[image.result] = image
            self._pool.submit(self._run_with_others, image, share)  # once those queued are decoded
        elif backlog + self._lent_cores < self._cores:
            with self._all_cores:
                _run([image], wide=True)
        else:
            _run([image])

    def _run_with_others(self, image: _Decoded, batch_size: int) -> None:
        """Runs an image with the oldest others of its model, unless an earlier batch took it."""
        with self._taking:
            if not self._decoded.pop(image.result, None):
                return
            others = [each for each in [*self._decoded.values()] if each.model is image.model]
            batch = [self._decoded.pop(each.result) for each in others[: batch_size - 1]]
        _run([image, *batch])


def _run(batch: list[_Decoded], *, wide: bool = False) -> None:
    model = batch[0].model
    try:
        embeddings = model.embed(np.stack([image.pixels for image in batch]), wide=wide)
        scores = model.head.probabilities(embeddings), model.head.familiarity(embeddings)
    except Exception as error:
        for image in batch:
            image.result.set_result(error)
    else:
        for image, *own in zip(batch, embeddings, *scores, strict=True):
            image.result.set_result(ModelOutput(image.digest, *own))
