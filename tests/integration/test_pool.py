"""One pool of workers for all classifiers."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from everclass_core.cache.work_files import cache_root
from everclass_core.classifiers import registry as module
from everclass_core.classifiers.registry import Classifiers
from everclass_core.index.jobs import claims
from everclass_core.index.transactions.connection import IndexClient
from everclass_core.records.jobs import Lane
from everclass_training.worker.lanes.head_lane import HeadLane
from everclass_training.worker.lanes.phase_lane import PhaseLane
from everclass_training.worker.pool import Pool
from everclass_training.worker.upkeep.schedule import Chore, run_where_due
from tests.support.lanes import Lanes
from tests.support.state import job_states


@pytest.fixture
def classifiers(settings, monkeypatch):
    monkeypatch.setattr(module, "rewrite_server_files", lambda _: None)  # of all tests' Redis
    return Classifiers(settings)


@pytest.fixture
def pool(settings, blobs):
    pool = Pool(settings, threading.Event())
    assert pool.look() == []
    return pool


@pytest.fixture
def make(classifiers, settings):
    """Makes a classifier with a first upload waiting."""

    def make(name, **start):
        made = classifiers.create(f"{name}-{settings.namespace}")
        lanes = Lanes(classifiers.settings_of(made), **start)
        lanes.name, lanes.settings = made.name, classifiers.settings_of(made)
        lanes.upload(red=4, green=4)
        return lanes

    return make


def drain(pool, lane=Lane.HEAD):
    pool.drain(lane, lambda: None)


def test_a_classifier_that_always_has_work_takes_one_turn_in_each_round(pool, make, monkeypatch):
    greedy, turns, work = make("a", frozen=True), [], HeadLane.work
    others = [make(name, frozen=True) for name in "bc"]

    def noted(self, claim, heartbeat):
        work(self, claim, heartbeat)
        turns.append(self._settings.namespace[0])
        if len(turns) < 5:
            greedy.upload(red=1)
        if len(turns) == 2:
            others[0].upload(blue=4)

    monkeypatch.setattr(HeadLane, "work", noted)
    drain(pool)
    assert "".join(turns).startswith("abcab")
    assert {state for each in (greedy, *others) for state in job_states(each.index)} == {
        "succeeded"
    }


def test_each_worker_runs_one_classifiers_phase_and_any_quick_version(
    pool, make, settings, monkeypatch
):
    for name in "abc":
        make(name)
    drain(pool)
    began, end = threading.Barrier(3), threading.Event()
    monkeypatch.setattr(PhaseLane, "work", lambda *_: (began.wait(60), end.wait(60)))
    workers = [Pool(settings, end) for _ in range(2)]
    with ThreadPoolExecutor() as threads:
        running = [threads.submit(drain, each, Lane.PHASE) for each in workers]
        try:
            began.wait(60)
            late = make("d")
            assert workers[0].look() == [Lane.HEAD]
            drain(workers[0])
            assert late.index.live_version().kind == "quick"
        finally:
            end.set()
    assert [each.result() for each in running] == [None, None]


def test_a_dead_workers_job_is_noticed_without_a_commit(pool, make):
    lanes = make("a")
    claims.claim(lanes.index, Lane.HEAD, 60)
    assert pool.look() == []
    lanes.index.heartbeats.cap_leases(0.001)
    time.sleep(0.01)
    assert pool.look() == [Lane.HEAD]


def test_one_classifiers_damage_holds_up_no_other(pool, make):
    damaged, whole = make("a"), make("b")
    damaged.index.keyspace.redis.hset(damaged.index.keyspace.prefix + "jobs", "1", "{")
    drain(pool)
    assert whole.index.live_version()


def test_a_namespace_is_left_to_its_own_workers_while_they_live(pool, classifiers, settings):
    theirs = Lanes(settings.model_copy(update={"namespace": f"b-{settings.namespace}"}))
    theirs.upload(red=4, green=4)
    classifiers.discover()
    assert pool.look() == [Lane.HEAD]
    theirs.index.heartbeats.announce("theirs")
    assert pool.look() == []


def test_idle_classifiers_cost_no_calls_and_hold_no_graphs(pool, make, monkeypatch):
    for name in "abcdef":
        make(name, frozen=True)
    drain(pool)
    pool.look()
    calls, execute = [], IndexClient.execute_command
    monkeypatch.setattr(
        IndexClient, "execute_command", lambda *a, **k: calls.append(a[1]) or execute(*a, **k)
    )
    assert pool.look() == []
    assert calls == ["HGETALL", "PING", "MGET", "EVAL"]
    assert sum(each.is_loaded for each in pool.members) == 4


def test_chores_come_ever_more_rarely_until_something_changes(pool, make):
    lanes, runs = make("a"), []
    pool.look()
    chore = Chore("counting", lambda member: member.is_default or runs.append(1))
    start = time.monotonic()
    for second in range(3600):
        run_where_due(chore, pool, lambda second=second: start + second)
    assert 15 < len(runs) < 30
    runs.clear()
    lanes.upload(blue=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: start + 3600)
        pool.look()
    run_where_due(chore, pool, lambda: start + 3601)
    assert runs == [1]


def test_caches_share_one_limit_and_go_with_their_classifier(make, classifiers, settings, tmp_path):
    def cached():
        return {path.parents[4].name[0]: path for path in elsewhere.work_dir.rglob("*.npy")}

    elsewhere = settings.model_copy(update={"work_dir": tmp_path / "another machine"})
    deleted, _ = make("a"), make("b")
    drain(Pool(elsewhere, threading.Event()))
    assert cached().keys() == {"a", "b"}
    classifiers.delete(deleted.name)
    (returned := Pool(elsewhere, threading.Event())).folders.remove_deleted()
    assert cached().keys() == {"b"}

    room = 8 * cached()["b"].stat().st_size  # for one classifier's images
    small = Pool(elsewhere.model_copy(update={"cache_gb": room / 2**30}), threading.Event())
    newest = make("c")
    drain(small)
    small.trim_caches()
    assert cached().keys() == {"c"}
    assert cache_root(returned.classifiers.settings_of(newest.name)) in cached()["c"].parents
