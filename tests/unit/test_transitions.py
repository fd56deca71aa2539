from datetime import UTC, datetime
from typing import get_args

import pytest

from everclass_core.index.jobs import events
from everclass_core.index.jobs.transitions import TRANSITIONS, IllegalTransition, advance
from everclass_core.records.jobs import Job, Outcome

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
PROMOTED, READY, REJECTED = (
    Outcome(version=1, outcome=o) for o in ("promoted", "ready", "rejected")
)
QUICK = [events.Claimed(), events.StageDone(True, PROMOTED), events.Claimed()]


def rejection(**changes):
    facts = {"try_alone": False, "needs_phase": False, "covered": False} | changes
    return events.StageFailed(REJECTED, "worse", **facts)


def test_the_table_has_every_event():
    assert set(TRANSITIONS) == set(get_args(events.Event))


@pytest.mark.parametrize(
    ("happenings", "job_state", "batch_state"),
    [
        ([*QUICK, events.StageDone(False, PROMOTED)], "succeeded", "active"),
        ([*QUICK, events.StageDone(False, READY)], "ready", "active"),
        ([*QUICK, events.StageDone(False, READY), events.Resumed(True)], "queued", "active"),
        ([*QUICK, rejection(covered=True)], "rejected", "head-only"),
        ([*QUICK, rejection(try_alone=True)], "queued", "active"),
        ([events.Claimed(), rejection()], "rejected", "aside"),
        ([events.Claimed(), rejection(), events.Requeued(False)], "queued", "active"),
        ([*QUICK, events.Cancelled(True)], "cancelled", "head-only"),
        ([*QUICK, events.SetAside()], "cancelled", "aside"),
        ([*QUICK, events.StageDone(False, PROMOTED), events.SetAside()], "succeeded", "aside"),
    ],
)
def test_a_jobs_life(happenings, job_state, batch_state):
    job, batch = Job(id=1, batch=1), "active"
    for event in happenings:
        job, changed = advance(job, event, NOON)
        batch = changed or batch
    assert (job.state, batch) == (job_state, batch_state)
    assert job.finished_at == (None if job_state == "queued" else NOON)


def test_a_job_that_has_ended_cannot_be_claimed():
    with pytest.raises(IllegalTransition):
        advance(Job(id=1, batch=1, state="cancelled"), events.Claimed(), NOON)
