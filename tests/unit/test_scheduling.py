import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from everclass_core.machine import usable_cores
from everclass_core.runtime import CUDA_BATCH_SIZES
from everclass_serving.scheduling import Batching, CoreSharing
from tests.support.processes import eventually


class Recorder:
    """A model whose embedding is an image's one pixel plus `offset`; it runs once `go` is set."""

    def __init__(self, offset=0, broken=False):
        self.runs, self.go = [], threading.Event()
        self._offset, self._broken = offset, broken

    def embed(self, pixels, wide=False):
        self.runs.append((len(pixels), wide))
        assert self.go.wait(60)
        if self._broken:
            raise RuntimeError("out of memory")
        return pixels.astype(np.float32) + self._offset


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


def test_a_batch_takes_what_waits_and_is_padded_to_a_warmed_size():
    model, count = Recorder(), max(CUDA_BATCH_SIZES) + 3
    answers = behind_a_running_batch([model] * count)
    assert [answer.result().tolist() for answer in answers] == [[[n]] for n in range(count)]
    assert [size for size, _ in model.runs] == [max(CUDA_BATCH_SIZES), 4]


def test_a_batch_holds_one_version_and_its_failure_spares_the_next():
    old, new = Recorder(broken=True), Recorder(offset=100)
    answers = behind_a_running_batch([old, old, new])
    assert [str(answer.exception()) for answer in answers[:2]] == ["out of memory"] * 2
    assert answers[2].result().tolist() == [[102]]


@pytest.mark.parametrize(("limit", "cores"), [("150000 100000", 2), ("max 100000", 64), (None, 64)])
def test_a_containers_limit_bounds_the_cores(tmp_path, monkeypatch, limit, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    if limit:
        (tmp_path / "cpu.max").write_text(limit)
    assert usable_cores(tmp_path / "cpu.max") == cores
