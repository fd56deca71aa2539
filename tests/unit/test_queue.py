import asyncio
import threading
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from everclass_core.errors import Invalid
from everclass_core.inference.engine import Engine
from everclass_core.inference.loading import LoadedModel
from everclass_core.process import service_size
from everclass_core.process.machine import usable_cores
from everclass_core.settings import Settings
from everclass_serving.inference import queue as queue_module
from everclass_serving.inference.queue import InferenceQueue
from tests.support.pictures import encode
from tests.support.processes import eventually
from tests.support.state import IDENTITY
from tests.unit.test_engine import dynamic_int8


class Recorder:
    """A model whose embedding is an image's one pixel plus `offset`; it runs while `go` is set."""

    version = SimpleNamespace(preprocessing=SimpleNamespace(size=1))
    head = SimpleNamespace(probabilities=np.negative, familiarity=np.negative)

    def __init__(self, batch_size=1, offset=0, broken=False, held=False, parallel=None):
        self.parallel = batch_size == 1 if parallel is None else parallel
        self.batch_size, self._offset, self._broken = batch_size, offset, broken
        self.sizes, self.wide, self.go = [], [], threading.Event()
        if not held:
            self.go.set()

    def embed(self, pixels, wide=False):
        self.sizes.append(len(pixels))
        self.wide.append(wide)
        assert self.go.wait(60)
        if self._broken:
            raise RuntimeError("out of memory")
        return pixels.reshape(len(pixels), -1)[:, :1].astype(np.float32) + self._offset


def grey(*values):
    return [encode(Image.new("L", (1, 1), value)) for value in values]


def answers(queue, *requests, ahead=None, until=lambda: True, cancelled=()):
    """Queues (model, files) pairs behind an image of the model `ahead`, which is held `until`."""
    ahead = ahead or Recorder()

    async def ask():
        first = queue.put(ahead, grey(0))
        if ahead.go.is_set():
            await first[0]
        eventually(lambda: ahead.sizes)
        results = [each for request in requests for each in queue.put(*request)]
        for at in cancelled:
            results.pop(at).cancel()
        await asyncio.to_thread(eventually, until)
        ahead.go.set()
        return (await asyncio.gather(*first, *results))[1:]

    found = asyncio.run(ask())
    assert not queue._unanswered
    return [type(each) if isinstance(each, Exception) else each.embedding.item() for each in found]


@pytest.mark.parametrize(
    ("cores", "images", "loading", "wide"),
    [(2, 1, False, True), (2, 2, False, False), (2, 1, True, False), (8, 6, True, True)],
)
def test_an_image_gets_all_cores_only_if_some_would_idle(cores, images, loading, wide):
    queue, model = InferenceQueue(cores, cores, 100), Recorder()
    with queue.lending_a_core() if loading else nullcontext():
        assert answers(queue, (model, grey(*range(images)))) == [*range(images)]
    assert model.wide[0] == wide
    assert model.sizes == [1] * images


def test_a_batch_takes_what_was_decoded_meanwhile_up_to_the_model_s_size():
    queue, model, busy = InferenceQueue(1, 1, 100), Recorder(32), Recorder(32, held=True)
    request = model, grey(*range(35))
    assert answers(queue, request, ahead=busy, until=lambda: len(queue._decoded) == 35) == [
        *range(35)
    ]
    assert (busy.sizes, model.sizes) == ([1], [32, 3])
    assert queue.enough_for(model) == 64


@pytest.mark.parametrize(("images", "sizes"), [(1, [1]), (6, [4, 2])])
def test_a_thread_takes_its_share_of_what_waits_as_one_batch(images, sizes):
    model = Recorder(4, parallel=True)
    assert answers(InferenceQueue(1, 1, 100), (model, grey(*range(images)))) == [*range(images)]
    assert model.sizes == sizes


def test_no_batch_leaves_a_core_idle():
    model = Recorder(16, parallel=True)
    answers(InferenceQueue(4, 4, 100), (model, grey(*range(8))))
    assert (sum(model.sizes), max(model.sizes) <= 2) == (8, True)


@pytest.mark.parametrize(
    ("size", "top", "batch_size"),
    [(96, IDENTITY, 16), (224, IDENTITY, 1), (96, dynamic_int8(), 1)],
    ids=["small", "large", "int8"],
)
def test_a_cpu_batches_only_small_images_whose_answers_stay_the_same(size, top, batch_size):
    version = SimpleNamespace(preprocessing=SimpleNamespace(size=size))
    model = LoadedModel(version, *map(Engine("cpu").load, (IDENTITY, top)), head=None)
    assert (model.parallel, model.batch_size) == (True, batch_size)


def test_a_batch_holds_one_version_and_its_failure_spares_the_next():
    queue, busy = InferenceQueue(1, 1, 100), Recorder(32, held=True)
    old, new = Recorder(32, broken=True), Recorder(32, offset=100)
    requests = (old, grey(0, 1)), (new, [*grey(2), b"text", *grey(3)])
    found = answers(queue, *requests, ahead=busy, until=lambda: len(queue._decoded) == 4)
    assert found == [RuntimeError, RuntimeError, 102, Invalid, 103]
    assert (old.sizes, new.sizes) == ([2], [2])


def test_the_images_of_a_batch_are_decoded_side_by_side(monkeypatch):
    all_four, decode = threading.Barrier(4, timeout=60), queue_module.decode

    def together(data, *limits):
        if [data] != grey(0):
            all_four.wait()
        return decode(data, *limits)

    monkeypatch.setattr(queue_module, "decode", together)
    assert answers(InferenceQueue(4, 4, 100), (Recorder(32), grey(1, 2, 3, 4))) == [1, 2, 3, 4]


def test_decoding_stays_only_a_little_ahead_of_the_batches(monkeypatch):
    monkeypatch.setattr(queue_module, "_MAX_DECODED", 4)
    queue, model, busy = InferenceQueue(1, 1, 100), Recorder(32), Recorder(32, held=True)
    found = answers(
        queue, (model, grey(*range(99))), ahead=busy, until=lambda: len(queue._decoded) >= 3
    )
    assert (found, max(model.sizes) <= 4) == ([*range(99)], True)


def test_a_bad_image_or_a_broken_version_fails_alone_and_a_cancelled_image_is_not_run():
    old, new = Recorder(broken=True), Recorder(offset=100)
    requests = (old, grey(0)), (new, [*grey(1), b"text", *grey(3, 4)])
    found = answers(InferenceQueue(1, 1, 100), *requests, ahead=Recorder(held=True), cancelled=[4])
    assert found == [RuntimeError, 101, Invalid, 103]
    assert new.sizes == [1, 1]


@pytest.mark.parametrize(("limit", "cores"), [("150000 100000", 2), ("max 100000", 64), (None, 64)])
def test_a_containers_limit_bounds_the_cores(tmp_path, monkeypatch, limit, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    if limit:
        (tmp_path / "cpu.max").write_text(limit)
    assert usable_cores(tmp_path / "cpu.max") == cores


@pytest.mark.parametrize(
    ("cores", "gib", "given", "processes"),
    [
        (8, None, {}, 1),
        (16, None, {}, 2),
        (64, None, {}, 4),
        (64, 4, {}, 2),
        (64, 1, {}, 1),
        (64, None, {"cores": 4}, 4),
        (2, 1, {"service_processes": 3}, 3),
    ],
)
def test_a_service_has_the_processes_that_its_cores_need_and_its_memory_allows(
    tmp_path, monkeypatch, cores, gib, given, processes
):
    (tmp_path / "memory.max").write_text(str(gib * 2**30) if gib else "max")
    monkeypatch.setattr(service_size, "_MEMORY_LIMITS", [tmp_path / "memory.max"])
    monkeypatch.setattr(service_size, "usable_cores", lambda: cores)
    monkeypatch.setattr("os.sysconf", lambda name: 2**20)
    monkeypatch.delenv("EVERCLASS_SERVICE_PROCESSES")
    assert Settings(**given).service_processes == processes
