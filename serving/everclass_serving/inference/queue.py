"""The one queue between a process's event loop and the threads that decode and run all models."""

import asyncio
import logging
import math
import sys
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

from everclass_core.blobs.files import digest_of
from everclass_core.errors import EverclassError
from everclass_core.imaging.decoding import Pixels, decode
from everclass_core.inference.engine import Graph
from everclass_core.inference.loading import LoadedModel
from everclass_core.process.machine import PHASE_NICENESS, give_way, usable_cores
from everclass_core.settings import Settings
from everclass_serving.inference.fan_out import Input, ModelOutput, fan_out

log = logging.getLogger(__name__)

_MIN_IMAGES_AT_A_TIME = 8
_MAX_DECODED = 128  # images that wait to be run: several full batches
_PATIENCE_SECONDS = 0.01  # of a batch, for the next of the photos that are being decoded
_MAX_SHADOWED = 64  # images that wait for a shadow; each MiB of their files counts as one more

Outputs = list[list[ModelOutput]]
"""Of one photo: by model, then by region."""
Result = Outputs | Exception
Read = Callable[[bytes, int, int], Sequence[Pixels]]
"""Decodes a photo's regions, given its file, the model's size and the limit on pixels."""


class Shadow(NamedTuple):
    """A model that runs after the answer, if there is time for it.

    `report` gets the file's position, the outputs of the model that it runs `beside`, and its own.
    """

    model: LoadedModel
    report: Callable[[int, list[ModelOutput], list[ModelOutput]], None]
    beside: int = 0  # a position among the models that answer


@dataclass(eq=False, slots=True)
class _Photo:
    position: int
    data: bytes
    models: Sequence[LoadedModel]
    read: Read
    shadows: Sequence[Shadow]
    result: asyncio.Future[Result]
    inputs: dict[Graph, list[Input]] = field(default_factory=dict)  # by trunk, then by region
    unfinished: int = 1  # inputs; until it is decoded, it counts as one


class _Decoded(NamedTuple):
    photo: _Photo
    input: Input


class InferenceQueue:
    """Decodes photos on `threads` threads, taking each model's in turn, and batches them by trunk.

    A parallel model runs on those same threads, each taking its share of what waits, and over all
    `cores` if some would idle. Any other runs on a further thread, on a full batch or on all that
    has arrived. So no image waits for company that has yet to come.
    """

    def __init__(self, cores: int, threads: int, max_pixels: int) -> None:
        self.cores = cores
        self._threads = threads
        self._max_pixels = max_pixels
        self._pool = ThreadPoolExecutor(threads, "classify")
        self._batcher = ThreadPoolExecutor(1, "batch")
        self._shadows = ThreadPoolExecutor(1, "shadow", _give_way)
        self._all_cores = threading.Lock()
        self._lent_cores = 0

        self._lock = threading.Lock()  # for all that follows
        self._filled, self._room = threading.Condition(self._lock), threading.Condition(self._lock)
        self._waiting: dict[int, deque[_Photo]] = {}  # by the model's id(), the next in turn first
        self._for_cores: list[_Decoded] = []
        self._for_gpu: list[_Decoded] = []
        self._tasks: deque[Callable[[], None]] = deque()
        self._working, self._batching = 0, False
        self._backlog = self._undecoded = self._shadowed = 0

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Makes the queue of one of the service's processes."""
        cores = settings.cores or max(1, usable_cores() // settings.service_processes)
        # Connections are not spread evenly, so a process may use cores that others leave idle.
        threads = settings.cores or min(usable_cores(), 4 * cores)
        return cls(cores, threads, settings.max_image_pixels)

    def enough_for(self, model: LoadedModel) -> int:
        """How many images keep it busy: a batch for each thread, or one batch behind another."""
        return max(
            _MIN_IMAGES_AT_A_TIME, model.batch_size * (self._threads if model.parallel else 2)
        )

    def put(
        self,
        models: Sequence[LoadedModel],
        files: Sequence[bytes],
        read: Read | None = None,
        shadows: Sequence[Shadow] = (),
    ) -> list[asyncio.Future[Result]]:
        """Queues photos, each of which fails alone. Cancelling a result takes its photo out."""
        future = asyncio.get_running_loop().create_future
        photos = [
            _Photo(position, data, models, read or _whole, shadows, future())
            for position, data in enumerate(files)
        ]
        with self._lock:  # all at once, or the first would seem to be alone
            self._backlog += len(photos)
            self._undecoded += len(photos)
            for photo in photos:
                self._waiting.setdefault(id(models[0]), deque()).append(photo)
                self._start(self._decode_next)
        return [photo.result for photo in photos]

    @contextmanager
    def lending_a_core(self) -> Iterator[None]:
        """Counts a core as busy with a load, after letting a run on all cores finish."""
        with self._lock:
            self._lent_cores += 1
        try:
            if self._all_cores.acquire(timeout=1):
                self._all_cores.release()
            yield
        finally:
            with self._lock:
                self._lent_cores -= 1

    def _start(self, task: Callable[[], None]) -> None:
        """Queues a task, under the lock. It wakes a thread only if one is idle."""
        self._tasks.append(task)
        if self._working < self._threads:
            self._working += 1
            self._pool.submit(self._work)

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._tasks:
                    self._working -= 1
                    return
                task = self._tasks.popleft()
            try:
                task()
            except Exception:
                log.exception("The queue failed")

    def _decode_next(self) -> None:
        while full := self._for_cores[_MAX_DECODED - 1 : _MAX_DECODED]:
            self._run_with_others(full[0], self._share(full[0]))
        with self._lock:
            while len(self._for_gpu) >= _MAX_DECODED:
                self._room.wait()
            key = next(iter(self._waiting))
            photo = (line := self._waiting.pop(key)).popleft()
            if line:
                self._waiting[key] = line
        try:
            if not photo.result.cancelled():
                photo.inputs = self._inputs(photo, photo.models)
        except EverclassError as error:  # anew, as its traceback holds a half-decoded image
            _deliver([(photo, type(error)(error.code, error.message))])
        except Exception as error:
            _deliver([(photo, error)])
        self._schedule(photo)

    def _inputs(self, photo: _Photo, models: Sequence[LoadedModel]) -> dict[Graph, list[Input]]:
        """Decodes the photo once for each size that the models take."""
        by_trunk: dict[Graph, list[LoadedModel]] = defaultdict(list)
        for model in models:
            by_trunk[model.trunk].append(model)
        sizes = {model.version.preprocessing.size for model in models}
        regions = {size: photo.read(photo.data, size, self._max_pixels) for size in sizes}
        digest, inputs = digest_of(photo.data), {}
        for trunk, own in by_trunk.items():
            later = {each.model.top for each in photo.shadows if each.model.trunk is trunk}
            keep = bool(later.difference(model.top for model in own))
            size = own[0].version.preprocessing.size
            inputs[trunk] = [Input(digest, pixels, own, keep) for pixels in regions[size]]
        return inputs

    def _schedule(self, photo: _Photo) -> None:
        images = [_Decoded(photo, each) for inputs in photo.inputs.values() for each in inputs]
        for_cores = [each for each in images if each.input.models[0].parallel]
        with self._lock:
            photo.unfinished = len(images)
            self._backlog += len(images) - 1
            self._undecoded -= 1
            alone = len(images) == len(for_cores) == 1 and self._share(images[0]) == 1
            for each in () if alone else for_cores:  # once those that are queued now are decoded
                self._for_cores.append(each)
                self._start(partial(self._run_with_others, each, self._share(each)))
            self._for_gpu += [each for each in images if not each.input.models[0].parallel]
            if self._for_gpu and not self._batching:
                self._batching = True
                self._batcher.submit(self._feed_gpu)
            elif self._batching and self._batch_is_ready():
                self._filled.notify()
        if alone:
            self._run_on_cores(images)

    def _share(self, image: _Decoded) -> int:
        return min(image.input.models[0].batch_size, math.ceil(self._backlog / self._threads))

    def _run_with_others(self, image: _Decoded, share: int) -> None:
        """Runs an image with the oldest others of its trunk, unless an earlier batch took it."""
        with self._lock:
            batch = _take(self._for_cores, image, share) if image in self._for_cores else []
        if batch:
            self._run_on_cores(batch)

    def _run_on_cores(self, batch: list[_Decoded]) -> None:
        if self._backlog + self._lent_cores < self.cores:
            with self._all_cores:
                self._run(batch, wide=True)
        else:
            self._run(batch)

    def _batch_is_ready(self) -> bool:
        full = self._for_gpu[0].input.models[0].batch_size if self._for_gpu else 1
        return not self._undecoded or len(self._for_gpu) >= min(full, _MAX_DECODED)

    def _feed_gpu(self) -> None:
        while True:
            with self._lock:
                if not self._for_gpu:
                    self._batching = False
                    return
                gathered = 0
                while not self._batch_is_ready() and gathered < len(self._for_gpu):
                    gathered = len(self._for_gpu)
                    self._filled.wait(_PATIENCE_SECONDS)
                oldest = self._for_gpu[0]
                batch = _take(self._for_gpu, oldest, oldest.input.models[0].batch_size)
                self._room.notify_all()
            self._run(batch)

    def _run(self, batch: list[_Decoded], *, wide: bool = False) -> None:
        if wanted := [each.input for each in batch if not each.photo.result.cancelled()]:
            fan_out(wanted, wide=wide)
        with self._lock:
            self._backlog -= len(batch)
            for photo, _ in batch:
                photo.unfinished -= 1
            finished = dict.fromkeys(photo for photo, _ in batch if not photo.unfinished)
        results = [(photo, _result(photo)) for photo in finished if not photo.result.cancelled()]
        _deliver(results)
        for photo, result in results:
            if isinstance(result, list):
                for shadow in photo.shadows:
                    self._defer(photo, shadow, result[shadow.beside])

    def _defer(self, photo: _Photo, shadow: Shadow, answered: list[ModelOutput]) -> None:
        known = photo.inputs.get(shadow.model.trunk)
        needs_a_run = not known or shadow.model.top not in known[0].embeddings
        with self._lock:
            # Low priority keeps it off busy cores, but not off a busy GPU.
            gpu_is_busy = len(self._for_gpu) >= shadow.model.batch_size
            if self._shadowed >= _MAX_SHADOWED or (needs_a_run and gpu_is_busy):
                return
            weight = len(answered) + len(photo.data) // 2**20
            self._shadowed += weight
        self._shadows.submit(self._run_shadow, photo, shadow, answered, weight)

    def _run_shadow(
        self, photo: _Photo, shadow: Shadow, answered: list[ModelOutput], weight: int
    ) -> None:
        model = shadow.model
        try:
            inputs = photo.inputs.get(model.trunk) or self._inputs(photo, [model])[model.trunk]
            for each in inputs:
                each.models, each.error = [model], None
                fan_out([each])
                if each.error:
                    raise each.error
            shadow.report(photo.position, answered, [each.outputs[id(model)] for each in inputs])
        except Exception:
            log.exception("A shadow failed")
        finally:
            with self._lock:
                self._shadowed -= weight


def _whole(data: bytes, size: int, max_pixels: int) -> list[Pixels]:
    return [decode(data, size, max_pixels)]


def _give_way() -> None:
    if sys.platform == "linux":  # elsewhere all threads of a process have one priority
        give_way(PHASE_NICENESS)


def _take(waiting: list[_Decoded], first: _Decoded, count: int) -> list[_Decoded]:
    """Removes and returns `first` and the oldest others of its trunk, `count` at most."""
    trunk = first.input.models[0].trunk
    others = [e for e in waiting if e is not first and e.input.models[0].trunk is trunk]
    batch = [first, *others[: count - 1]]
    taken = set(batch)
    waiting[:] = [each for each in waiting if each not in taken]
    return batch


def _result(photo: _Photo) -> Result:
    errors = (each.error for inputs in photo.inputs.values() for each in inputs if each.error)
    return next(errors, None) or [
        [each.outputs[id(model)] for each in photo.inputs[model.trunk]] for model in photo.models
    ]


def _deliver(results: Sequence[tuple[_Photo, Result]]) -> None:
    """Hands results to their event loop, which is woken once for all of them."""
    by_loop = defaultdict(list)
    for photo, result in results:
        by_loop[photo.result.get_loop()].append((photo.result, result))
    for loop, own in by_loop.items():
        with suppress(RuntimeError):  # it has closed
            loop.call_soon_threadsafe(_settle, own)


def _settle(results: list[tuple[asyncio.Future[Result], Result]]) -> None:
    for future, result in results:
        if not future.cancelled():
            future.set_result(result)
