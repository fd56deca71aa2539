import pytest

from everclass_core.errors import Conflict
from everclass_core.index.actions import control
from everclass_core.index.jobs import claims, events
from everclass_core.index.transactions.schema import LeaseLost
from everclass_core.records.jobs import Lane
from tests.support.processes import eventually
from tests.support.state import (
    claim_phase,
    job_states,
    promote,
    publish_next,
    publish_phase,
    roll_back,
    upload,
)


def claim_and_vanish(index):
    held = claim_phase(index, 0.01)
    eventually(lambda: not index.lease(Lane.PHASE).get())
    return held


@pytest.fixture
def live(index, blobs):
    upload(index, {"red": 5, "green": 5})
    return publish_next(index, blobs)


def test_a_single_class_waits_for_a_second(index):
    upload(index, {"red": 5})
    assert claim_phase(index) is None
    assert (job_states(index), claims.needs_worker(index, Lane.HEAD)) == (["waiting"], False)
    upload(index, {"green": 1})
    assert claim_phase(index).batches == [1, 2]
    assert index.jobs[1].warnings == []


def test_one_phase_runs_at_a_time(index, live):
    upload(index, {"blue": 5})
    assert claim_phase(index).batches == [2]
    upload(index, {"red": 5}, salt="more")
    assert claim_phase(index) is None


def test_a_worker_past_its_lease_can_write_nothing(index, blobs, live):
    upload(index, {"blue": 5})
    stale = claim_and_vanish(index)
    upload(index, {"red": 5}, salt="more")
    assert claim_phase(index).batches == [2]
    with pytest.raises(LeaseLost):
        publish_phase(index, blobs, stale)
    with pytest.raises(LeaseLost):
        claims.fail(index, stale, "late")
    assert (index.current.get(), len(index.versions)) == (1, 1)
    assert job_states(index) == ["succeeded", "running", "queued"]


def test_three_attempts_without_progress_fail_a_job(index, live):
    upload(index, {"blue": 5})
    claims.note_checkpoint(index, held := claim_phase(index))
    claims.release(index, held, events.AttemptFailed("it crashed"))
    assert [bool(claim_and_vanish(index)) for _ in range(4)] == [True, True, True, False]
    assert (index.jobs[2].state, index.batches[2].state) == ("failed", "aside")
    assert "it crashed" in index.jobs[2].error


def test_a_rejected_group_is_tried_again_batch_by_batch(index, blobs, live):
    upload(index, {"red": 5}, salt="more")
    upload(index, {"blue": 5})
    assert publish_next(index, blobs, rejected="worse").covers == [1, 2, 3]
    assert publish_next(index, blobs, rejected="worse").covers == [1, 2]
    assert publish_next(index, blobs).covers == [1, 3]
    assert (job_states(index), index.current.get()) == (["succeeded", "rejected", "succeeded"], 4)


def test_a_running_phase_cannot_undo_a_rollback(index, blobs, live):
    upload(index, {"blue": 5})
    publish_next(index, blobs)
    upload(index, {"red": 5}, salt="more")
    held = claim_phase(index)
    roll_back(index)
    with pytest.raises(LeaseLost):
        publish_phase(index, blobs, held)
    assert (index.current.get(), index.batches[2].state) == (1, "aside")
    assert publish_next(index, blobs).covers == [1, 3]


def test_rollbacks_walk_back_and_promotion_returns(index, blobs, live):
    for counts in ({"blue": 5}, {"red": 5}):
        upload(index, counts, salt="more")
        newest = publish_next(index, blobs)
    for expected in (2, 1):
        roll_back(index)
        assert index.current.get() == expected
    with pytest.raises(Conflict):
        roll_back(index)
    promote(index, newest.id)
    assert [batch.state for batch in index.batches.all()] == ["active"] * 3


def test_cancelling_one_job_of_a_group_spares_the_others(index, blobs, live):
    upload(index, {"blue": 5})
    upload(index, {"red": 5}, salt="more")
    held = claim_phase(index)
    control.cancel(index, 2, "test")
    with pytest.raises(LeaseLost):
        publish_phase(index, blobs, held)
    assert publish_next(index, blobs).covers == [1, 3]
    control.retry(index, 2, "test")
    assert publish_next(index, blobs).covers == [1, 3, 2]
