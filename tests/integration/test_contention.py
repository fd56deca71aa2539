"""Every action finishes, and is right, whatever else is going on."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from redis.connection import AbstractConnection

from everclass_core.blobs.files import Blobs
from everclass_core.cache.arrays import trim
from everclass_core.cache.work_files import cache_root
from everclass_core.index.actions import edits
from everclass_core.maintenance.backup import back_up
from everclass_core.records.versions import Version
from tests.support.lanes import Lanes
from tests.support.pictures import photos, shades
from tests.support.processes import eventually
from tests.support.redis_faults import counted_bytes, lost_replies
from tests.support.service import client_of_own_service

_MAX_FEEDBACK = 1000  # so that a starved action fails the test instead of hanging it


@contextmanager
def steady_feedback(client, delay=0.01):
    """While this thread's calls to Redis are slow, so that feedback lands between any two."""
    sent, stop, own = [], threading.Event(), threading.current_thread()
    send = AbstractConnection.send_packed_command

    def give_feedback():
        while not stop.is_set() and len(sent) < _MAX_FEEDBACK:
            sent.append(client.feedback(shades("red", [1000 + len(sent)])[0], "red").batch)

    def slow_send(*arguments, **options):
        if threading.current_thread() is own and len(sent) < _MAX_FEEDBACK:
            time.sleep(delay)
        send(*arguments, **options)

    with ThreadPoolExecutor(1) as thread:
        stream = thread.submit(give_feedback)
        try:
            eventually(lambda: sent or stream.done())
            with patch.object(AbstractConnection, "send_packed_command", slow_send):
                yield
            assert 1 < len(sent) < _MAX_FEEDBACK, "one of the two was starved"
        finally:
            stop.set()
        stream.result()
    assert client.find_class("red").images == 20 + len(sent)


@pytest.fixture
def client(lanes, settings):
    with client_of_own_service(settings, feedback_group=2 * _MAX_FEEDBACK) as client:
        yield client


def test_an_upload_finishes_under_steady_feedback(client, lanes):
    with steady_feedback(client):
        assert lanes.upload(blue=8).accepted == 8


def test_a_backup_finishes_under_steady_feedback(client, lanes, tmp_path):
    with steady_feedback(client, delay=0.2):
        summary = back_up(lanes.blobs, str(tmp_path / "backup"), lambda *_: None)
    assert (summary.batches, summary.versions) == (2, 2)


def test_edits_finish_under_steady_feedback(client, lanes, index):
    lanes.learn(blue=8, yellow=8)
    with steady_feedback(client):
        edits.merge_classes(index, lanes.id("yellow"), lanes.id("green"), "test")
        edits.withdraw_batch(index, 2, "test")
    assert lanes.labels() == ["red", "green"]


def test_both_lanes_publish_under_steady_feedback(client, lanes):
    lanes.upload(blue=8)
    with steady_feedback(client):
        assert [lanes.quick().kind, lanes.phase().kind] == ["quick", "full"]
    assert lanes.answers("blue") == ["blue"]


def test_a_phase_publishes_under_a_stream_of_edits_and_quick_versions(client, lanes, monkeypatch):
    numbers, put = itertools.count(), Blobs.put
    overtaking = threading.Lock()

    def overtaken(blobs, data):
        if data.startswith(b'{"classes"') and overtaking.acquire(blocking=False):
            number = next(numbers)
            assert number < 10, "the phase was starved"
            client.rename_class(1, f"red {number}")
            lanes.upload(green=1)
            lanes.quick()
            overtaking.release()
        return put(blobs, data)

    batch = lanes.upload(blue=8)
    lanes.quick()
    monkeypatch.setattr(Blobs, "put", overtaken)
    runner = lanes._runners["full"]
    runner.drain(after_each=runner._stopping.set)
    assert client.job(batch.job).full.outcome == "promoted"
    assert lanes.labels()[0] == f"red {next(numbers) - 1}"


def test_feedback_costs_the_same_however_much_came_before(client, lanes):
    client.context.hub.stop()  # its polling would be counted too

    def cost(numbers):
        costs = []
        for image in shades("red", numbers):
            with counted_bytes() as sizes:
                client.feedback(image, "red")
            costs.append(sum(sizes))
        return min(costs[-5:])

    early = cost(range(1000, 1010))
    for _ in range(20):
        lanes.upload(green=1)
    lanes.quick()
    lanes.phase()
    assert cost(range(1010, 1100)) < 1.2 * early


def test_a_test_upload_is_scored_although_a_phase_publishes_at_that_moment(
    client, lanes, monkeypatch
):
    rivals, put = [lambda: (lanes.upload("test", red=30), lanes.quick())], Blobs.put

    def overtaken(blobs, data):
        if data.startswith(b'{"classes"') and rivals:  # the candidate has just been scored
            rivals.pop()()
        return put(blobs, data)

    lanes.upload(blue=20)
    lanes.quick()
    monkeypatch.setattr(Blobs, "put", overtaken)
    assert lanes.phase().kind == "full"
    lanes.quick()
    assert (rivals, client.model().accuracy.all.n) == ([], 30 + 3 + 3)


def test_renewing_a_lease_does_not_abort_its_holders_slow_transaction(lanes, monkeypatch):
    attempts, dump = [], Version.model_dump_json

    def slow_dump(version):
        attempts.append(version.id)
        time.sleep(1.3 if len(attempts) < 3 else 0)  # a lease is renewed every second
        return dump(version)

    lanes.upload(blue=8)
    monkeypatch.setattr(Version, "model_dump_json", slow_dump)
    assert (lanes.quick().id, attempts) == (3, [3])


def test_a_step_whose_reply_is_lost_is_not_run_again(client):
    with lost_replies() as lost:
        batch = client.upload(photos("blue", range(8)))
    assert (len(lost), batch.accepted, len(client.batches())) == (1, 8, 2)


def test_the_cache_is_not_trimmed_while_a_phase_runs(settings):
    lanes = Lanes(settings)
    lanes.learn(red=8, green=8)
    lanes.upload(blue=8)
    lanes.quick()
    cached = []

    def make_a_quick_version():
        lanes.upload(yellow=8)
        lanes.quick()
        trim(cache_root(settings), max_bytes=0)
        cached.extend(settings.work_dir.rglob("*.npy"))

    lanes.phase(meanwhile=make_a_quick_version)
    trim(cache_root(settings), max_bytes=0)
    assert len(cached) >= 8
    assert list(settings.work_dir.rglob("*.npy")) == []
