import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from everclass_core import service_size
from everclass_core.errors import Invalid
from everclass_core.machine import usable_cores
from everclass_core.runtime import CUDA_BATCH_SIZES
from everclass_core.settings import Settings
from everclass_serving.inference import InferenceQueue
from everclass_serving.scheduling import Batching, CoreSharing, Pace
from tests.support.pictures import encode
from tests.support.processes import eventually


class Recorder:
    """A model whose embedding is an image's one pixel plus `offset`; it runs once `go` is set."""

    version = SimpleNamespace(trunk_onnx="trunk", preprocessing=SimpleNamespace(size=1))
    head = SimpleNamespace(probabilities=np.negative, familiarity=np.negative)

    def __init__(self, offset=0, broken=False, batch_independent=True):
        self.batch_independent = batch_independent
        self.runs, self.go = [], threading.Event()
        self._offset, self._broken = offset, broken

    def embed(self, pixels, wide=False):
        self.runs.append((len(pixels), wide))
        assert self.go.wait(60)
        if self._broken:
            raise RuntimeError("out of memory")
        return pixels.reshape(len(pixels), -1)[:, :1].astype(np.float32) + self._offset


@pytest.mark.parametrize(
    ("cores", "unanswered", "loading", "wide"),
    [(2, 1, False, True), (2, 2, False, False), (2, 1, True, False), (8, 6, True, True)],
)
def test_an_image_gets_all_cores_only_if_some_would_idle(cores, unanswered, loading, wide):
    sharing, model = CoreSharing(cores), Recorder()
    model.go.set()
    with sharing.lending_a_core():
        if loading:
            sharing.embed(model, np.uint8([7]), unanswered)
    if not loading:
        sharing.embed(model, np.uint8([7]), unanswered)
    assert model.runs == [(1, wide)]


def behind_a_running_batch(models):
    """Image n goes to the nth model, in order, while a first image holds the device."""
    batching, first, answers = Batching(), Recorder(), []
    with ThreadPoolExecutor(len(models) + 1) as threads:
        threads.submit(batching.embed, first, np.uint8([0]), 1)
        eventually(lambda: first.runs)
        for number, model in enumerate(models):
            model.go.set()
            answers.append(threads.submit(batching.embed, model, np.uint8([number]), 1))
            eventually(lambda: len(batching._waiting) == len(answers))
        first.go.set()
    assert first.runs == [(1, True)]
    return answers


def test_a_batch_takes_what_waits_up_to_the_largest_warmed_size():
    model, count = Recorder(), max(CUDA_BATCH_SIZES) + 3
    answers = behind_a_running_batch([model] * count)
    assert [answer.result().tolist() for answer in answers] == [[[n]] for n in range(count)]
    assert [size for size, _ in model.runs] == [max(CUDA_BATCH_SIZES), 3]


def test_a_batch_holds_one_version_and_its_failure_spares_the_next():
    old, new = Recorder(broken=True), Recorder(offset=100)
    answers = behind_a_running_batch([old, old, new])
    assert [str(answer.exception()) for answer in answers[:2]] == ["out of memory"] * 2
    assert answers[2].result().tolist() == [[102]]


def sizes_chosen(pace, alone, batched):
    sizes = []
    for _ in range(320):
        sizes.append(size := pace.batch_size)
        pace.note(size, alone if size == 1 else size * batched)
    return sizes[160:]


@pytest.mark.parametrize(
    ("alone", "batched", "usual"),
    [(0.004, 0.003, 16), (0.024, 0.02, 4), (0.004, 0.004, 1), (0.08, 0.04, 1)],
)
def test_a_cpu_batches_only_where_that_is_faster_and_brief(alone, batched, usual):
    assert sizes_chosen(Pace(), alone, batched).count(usual) >= 150


def test_the_choice_to_batch_follows_a_change():
    pace = Pace()
    assert np.median(sizes_chosen(pace, 0.004, 0.005)) == 1
    assert np.median(sizes_chosen(pace, 0.004, 0.003)) == 16


def grey(value):
    return encode(Image.new("L", (1, 1), value))


@pytest.fixture
def queued(monkeypatch):
    """Queues (model, file) pairs at once, for one core that takes up to four."""
    monkeypatch.setattr(Pace, "batch_size", 4)

    async def answer(pairs, cancelled):
        queue = InferenceQueue(CoreSharing(1), threads=1, max_pixels=100)
        results = [queue.put(*pair) for pair in pairs]
        for model, _ in pairs:
            model.go.set()
        for at in cancelled:
            results[at].cancel()
        found = [await each for each in results if not each.cancelled()]
        eventually(lambda: (queue._unanswered, queue._working) == (0, 0))
        return [type(x) if isinstance(x, Exception) else x.embedding.item() for x in found]

    return lambda pairs, cancelled=(): asyncio.run(answer(pairs, cancelled))


@pytest.mark.parametrize(("independent", "sizes"), [(True, [4, 2]), (False, [1] * 6)])
def test_images_share_a_run_only_if_that_changes_no_answer(queued, independent, sizes):
    model = Recorder(batch_independent=independent)
    assert queued([(model, grey(n)) for n in range(6)]) == list(range(6))
    assert [size for size, _ in model.runs] == sizes


def test_a_bad_image_or_a_broken_version_fails_alone(queued):
    old, new = Recorder(broken=True), Recorder(offset=100)
    pairs = [(old, grey(0)), (new, grey(1)), (new, b"text"), (new, grey(3)), (new, grey(4))]
    assert queued(pairs, cancelled=[4]) == [RuntimeError, 101, Invalid, 103]
    assert [size for size, _ in new.runs] == [2]


def test_no_batch_waits_for_a_large_file(queued):
    model = Recorder()
    files = [grey(0), grey(1), grey(2).ljust(2**21, b"\0"), grey(3)]
    assert queued([(model, each) for each in files]) == [0, 1, 2, 3]
    assert [size for size, _ in model.runs] == [2, 1, 1]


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
        (64, None, {"cores": 4}, 1),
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
