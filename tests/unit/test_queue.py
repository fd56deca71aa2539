import asyncio
import threading
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from everclass_core.errors import Invalid, Unavailable
from everclass_core.imaging.decoding import decode
from everclass_core.inference.engine import Engine
from everclass_core.inference.loading import LoadedModel
from everclass_core.process import service_size
from everclass_core.process.machine import usable_cores
from everclass_core.settings import Settings
from everclass_serving.inference import queue as queue_module
from everclass_serving.inference.queue import InferenceQueue, Shadow
from tests.support.pictures import encode
from tests.support.processes import eventually
from tests.support.state import IDENTITY
from tests.unit.test_engine import dynamic_int8


class Stage:
    """A graph that adds `offset` to an image's first value; it runs while `go` is set."""

    def __init__(self, offset=0, broken=False, held=False):
        self._offset, self._broken = offset, broken
        self.sizes, self.wide, self.go = [], [], threading.Event()
        if not held:
            self.go.set()

    def __call__(self, batch, wide=False):
        self.sizes.append(len(batch))
        self.wide.append(wide)
        assert self.go.wait(60)
        if self._broken:
            raise RuntimeError("out of memory")
        return batch.reshape(len(batch), -1)[:, :1].astype(np.float32) + self._offset

    def feed(self, top, batch, wide=False):
        return top(self(batch, wide), wide)


class Recorder:
    """A model whose embedding is an image's one pixel plus `offset`."""

    head = SimpleNamespace(probabilities=np.negative, familiarity=np.negative)

    def __init__(self, batch_size=1, held=False, parallel=None, on=None, top=None, size=1, **own):
        self.version = SimpleNamespace(preprocessing=SimpleNamespace(size=size))
        self.parallel = batch_size == 1 if parallel is None else parallel
        self.batch_size = batch_size
        self.trunk, self.top = on.trunk if on else Stage(held=held), top or Stage(**own)
        self.sizes, self.wide, self.go = self.trunk.sizes, self.trunk.wide, self.trunk.go


def grey(*values):
    return [encode(Image.new("L", (1, 1), value)) for value in values]


def answers(queue, *requests, ahead=None, until=lambda: True, cancelled=()):
    """Queues (model, files) pairs behind an image of the model `ahead`, which is held `until`."""
    ahead = ahead or Recorder()

    async def ask():
        first = queue.put([ahead], grey(0))
        if ahead.go.is_set():
            await first[0]
        eventually(lambda: ahead.sizes)
        results = [each for model, files in requests for each in queue.put([model], files)]
        for at in cancelled:
            results.pop(at).cancel()
        await asyncio.to_thread(eventually, until)
        ahead.go.set()
        return (await asyncio.gather(*first, *results))[1:]

    found = asyncio.run(ask())
    eventually(lambda: not queue._backlog)
    return [type(each) if isinstance(each, Exception) else values(each)[0][0] for each in found]


def values(outputs):
    return [[each.embedding.item() for each in regions] for regions in outputs]


def ask(queue, models, files, **options):
    async def all_of_them():
        return await asyncio.gather(*queue.put(models, files, **options))

    return [values(each) for each in asyncio.run(all_of_them())]


def three_regions(data, size, max_pixels):
    return [decode(data, size) + step for step in range(3)]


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
    assert answers(queue, request, ahead=busy, until=lambda: len(queue._for_gpu) == 35) == [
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


def test_a_batch_holds_all_models_of_a_trunk_and_a_broken_top_spares_the_others():
    queue, busy = InferenceQueue(1, 1, 100), Recorder(32, held=True)
    old, new = Recorder(32, on=busy, broken=True), Recorder(32, on=busy, offset=100)
    requests = (old, grey(0, 1)), (new, [*grey(2), b"text", *grey(3)])
    found = answers(queue, *requests, ahead=busy, until=lambda: len(queue._for_gpu) == 4)
    assert found == [RuntimeError, RuntimeError, 102, Invalid, 103]
    assert (busy.sizes, old.top.sizes, new.top.sizes) == ([1, 4], [2], [2])


@pytest.mark.parametrize("batch_size", [1, 32], ids=["cpu", "gpu"])
def test_regions_fan_out_with_one_pass_of_each_trunk_and_each_top(batch_size):
    live = Recorder(batch_size)
    quick = Recorder(batch_size, on=live, top=live.top)
    other, larger = Recorder(batch_size, on=live, offset=100), Recorder(size=2, offset=200)
    sizes = []

    def read(data, size, max_pixels):
        sizes.append(size)
        return three_regions(data, size, max_pixels)

    found = ask(InferenceQueue(2, 2, 100), [live, other, quick, larger], grey(10), read=read)
    assert found == [[[10, 11, 12], [110, 111, 112], [10, 11, 12], [210, 211, 212]]]
    assert sorted(sizes) == [1, 2]
    assert [sum(each.sizes) for each in (live, live.top, other.top, larger)] == [3] * 4


def test_a_busy_model_s_photos_take_turns_with_another_s():
    busy, quiet, order = Recorder(), Recorder(), []
    for model in busy, quiet:
        model.head = SimpleNamespace(probabilities=np.negative)
        model.head.familiarity = lambda rows: order.append(rows.item()) or rows
    requests = (busy, grey(1, 2, 3, 4)), (quiet, grey(9))
    answers(InferenceQueue(1, 1, 100), *requests, ahead=Recorder(held=True))
    assert order == [1, 9, 2, 3, 4]


@pytest.mark.parametrize("shares", ["top", "trunk", "nothing"])
def test_a_shadow_computes_only_what_the_answer_did_not(shares):
    live, reports = Recorder(), []
    top = live.top if shares == "top" else Stage(offset=100)
    model = Recorder(on=None if shares == "nothing" else live, top=top)
    shadow = Shadow(model, lambda position, *both: reports.append((position, *values(both))))
    ask(InferenceQueue(1, 1, 100), [live], grey(10, 20), read=three_regions, shadows=[shadow])
    eventually(lambda: len(reports) == 2)
    step = 0 if shares == "top" else 100
    assert reports[1] == (1, [20, 21, 22], [20 + step, 21 + step, 22 + step])
    assert [sum(each.sizes) for each in (live, live.top, model, model.top)] == [6] * 4


def test_a_shadow_that_is_stuck_delays_no_answer_and_is_dropped(monkeypatch):
    monkeypatch.setattr(queue_module, "_MAX_SHADOWED", 2)
    queue, live, reported = InferenceQueue(1, 1, 100), Recorder(), []
    stuck = Recorder(on=live, top=Stage(held=True))
    shadow = Shadow(stuck, lambda position, *_: reported.append(position))
    assert ask(queue, [live], grey(*range(9)), shadows=[shadow]) == [[[n]] for n in range(9)]
    ask(queue, [live], grey(0))
    stuck.top.go.set()
    eventually(lambda: not queue._shadowed)
    assert reported == [0, 1]


def test_a_gpu_gets_full_batches_while_photos_wait_to_be_decoded(monkeypatch):
    monkeypatch.setattr(queue_module, "_PATIENCE_SECONDS", 60)
    model = Recorder(8)
    ask(InferenceQueue(1, 1, 100), [model], grey(*range(19)))
    assert model.sizes == [8, 8, 3]


def test_a_photo_that_is_slow_to_decode_does_not_hold_a_batch_back():
    model = Recorder(8)

    def read(data, size, max_pixels):
        eventually(lambda: [data] == grey(1) or model.sizes)
        return [decode(data, size)]

    assert ask(InferenceQueue(2, 2, 100), [model], grey(1, 2), read=read) == [[[1]], [[2]]]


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
        queue, (model, grey(*range(99))), ahead=busy, until=lambda: len(queue._for_gpu) >= 3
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
    monkeypatch.setattr(service_size, "gpu_memory", lambda: 0)
    monkeypatch.setattr("os.sysconf", lambda name: 2**20)
    monkeypatch.delenv("EVERCLASS_SERVICE_PROCESSES")
    assert Settings(**given).service_processes == processes


@pytest.mark.parametrize(
    ("cores", "gib", "device", "processes"),
    [
        (2, 80, "auto", 1),
        (16, 80, "auto", 6),
        (64, 80, "cuda", 8),
        (16, 8, "auto", 2),
        (16, 80, "cpu", 2),
    ],
)
def test_a_gpu_gets_more_processes_in_half_of_its_memory(
    monkeypatch, cores, gib, device, processes
):
    monkeypatch.setattr(service_size, "_MEMORY_LIMITS", [])
    monkeypatch.setattr(service_size, "usable_cores", lambda: cores)
    monkeypatch.setattr(service_size, "gpu_memory", lambda: gib * 2**30)
    monkeypatch.setattr("os.sysconf", lambda name: 2**20)
    assert service_size.processes_needed(device) == processes


def test_an_image_on_which_the_model_overflows_fails_alone():
    model = Recorder(32, top=lambda rows, wide: np.where(rows == 2, np.nan, rows))
    assert answers(InferenceQueue(1, 1, 100), (model, grey(1, 2, 3))) == [1, Unavailable, 3]
