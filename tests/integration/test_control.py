import pytest

from everclass_core.errors import Conflict
from everclass_core.index.actions import control, edits
from everclass_core.index.actions.uploads import add_batch
from everclass_core.index.catalog.arrivals import Upload
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.jobs import claims
from everclass_core.index.versions.publishing import Candidate, Outdated, Snapshot, publish
from everclass_core.records.jobs import Lane, Rebuild
from tests.support.lanes import Lanes
from tests.support.state import job_states, promote, roll_back


def test_a_rollback_passes_over_the_quick_twin_and_a_dry_run_changes_nothing(lanes, index):
    lanes.learn(blue=10)
    before = (index.current.get(), index.revision(), len(index.log), index.batches[2])
    assert roll_back(index, dry_run=True).id == 2
    assert (index.current.get(), index.revision(), len(index.log), index.batches[2]) == before
    assert roll_back(index).id == index.current.get() == 2


def test_rolling_a_quick_version_back_cancels_its_phase(lanes, index):
    lanes.upload(blue=10)
    lanes.quick()
    assert lanes.phase(meanwhile=lambda: roll_back(index)).id == 2
    assert (job_states(index), index.batches[2].state) == (["succeeded", "cancelled"], "aside")


def test_rolling_back_a_later_batch_spares_the_running_phase(lanes, index):
    def come_and_go():
        lanes.upload(yellow=10)
        lanes.quick()
        roll_back(index)

    lanes.upload(blue=10)
    lanes.quick()
    assert lanes.phase(meanwhile=come_and_go).covers == [1, 2]
    assert job_states(index) == ["succeeded", "succeeded", "cancelled"]
    assert len(lanes.requests) == 2


def test_a_quick_version_promoted_by_hand_is_not_trained_over(lanes, index):
    lanes.learn(blue=10)
    promote(index, 3)
    lanes.quick()
    assert (lanes.phase().id, index.batches[2].state) == (3, "head-only")


@pytest.mark.parametrize(
    "change",
    [lambda index: edits.rename_class(index, 1, "rød", "test"), lambda index: promote(index, 1)],
)
def test_a_candidate_is_outdated_by_an_edit_and_by_a_promotion(lanes, index, change):
    lanes.upload(blue=10)
    claim = claims.claim(index, Lane.HEAD, 60)
    assumed, live = Snapshot.of(index, claim.batches), index.live_version()
    candidate = Candidate(index.bases[live.base], {}, live, index.evaluations[live.id])
    change(index)
    with pytest.raises(Outdated):
        publish(index, claim, assumed, candidate)


def test_a_retried_batch_whose_images_came_again_needs_no_training(lanes, index):
    batch = lanes.upload(blue=10)
    again = [Upload("again", "blue", each) for each in index.class_images(lanes.id("blue")).all()]
    control.cancel(index, batch.job, "test")
    add_batch(index, again, [], "train", "test")
    lanes.learn_all()
    control.retry(index, batch.job, "test")
    lanes.learn_all()
    assert (len(lanes.requests), job_states(index)) == (2, ["succeeded"] * 3)
    assert Catalog(index).image_counts()[lanes.id("blue")] == 10
    edits.withdraw_batch(index, 3, "test")
    assert (lanes.learn_all().covers, lanes.answers("blue")) == ([1, 2], ["blue"])
    assert len(lanes.requests) == 2


def test_while_paused_versions_wait_for_a_hand_but_edits_do_not(lanes, index):
    control.set_paused(index, True, "test")
    assert lanes.learn(blue=10).id == lanes.learn(yellow=10).id == 2
    assert job_states(index) == ["succeeded", "ready", "ready"]
    edits.rename_class(index, lanes.id("red"), "crimson", "test")
    assert lanes.labels() == ["crimson", "green"]
    promote(index, index.jobs[3].full.version)
    assert lanes.labels() == ["crimson", "green", "blue", "yellow"]
    assert job_states(index) == ["succeeded"] * 3


@pytest.mark.parametrize("frozen", [False, True])
def test_resuming_publishes_what_waited_without_training_it_again(settings, index, frozen):
    lanes = Lanes(settings, frozen=frozen)
    control.set_paused(index, True, "test")
    assert lanes.learn(red=10, green=10) is None
    control.set_paused(index, False, "test")
    lanes.quick()
    assert lanes.phase().kind == ("quick" if frozen else "full")
    assert (job_states(index), len(lanes.requests)) == (["succeeded"], 0 if frozen else 1)


def test_a_rebuild_learns_every_image_in_use_from_the_start(lanes, index):
    lanes.learn(blue=10)
    lanes.upload(yellow=10)
    lanes.quick()
    control.cancel(index, 3, "test")
    edits.withdraw_batch(index, 2, "test")
    job = control.rebuild(index, Rebuild(), "test")
    with pytest.raises(Conflict, match="rebuilding"):
        control.rebuild(index, Rebuild(), "test")
    rebuilt, request = lanes.phase(), lanes.requests[-1]
    assert (request.parent.phases, request.exemplars, len(request.images)) == (0, {}, 17 + 17 + 8)
    assert (rebuilt.covers, index.batches[3].state) == ([1, 3], "active")
    assert index.jobs[job.id].full.version == rebuilt.id


def test_a_rebuild_that_outlasts_a_pause_covers_what_the_pause_held_back(lanes, index):
    control.set_paused(index, True, "test")
    lanes.learn(blue=10)
    control.rebuild(index, Rebuild(), "test")
    lanes.phase(meanwhile=lambda: control.set_paused(index, False, "test"))
    assert (lanes.labels(), job_states(index)) == (["red", "green", "blue"], ["succeeded"] * 3)


def test_a_batch_brought_back_by_hand_during_a_phase_is_not_left_unabsorbed(lanes, index):
    with_blue = lanes.learn(blue=10)
    edits.withdraw_batch(index, 2, "test")
    control.rebuild(index, Rebuild(), "test")
    rebuilt = lanes.phase(meanwhile=lambda: promote(index, with_blue.id))
    assert index.bases[rebuilt.base].absorbed == rebuilt.covers == [1, 2]


def test_a_rebuild_goes_through_the_gate(lanes, index):
    job = control.rebuild(index, Rebuild(), "test")
    assert (lanes.phase(export_error=1).id, index.jobs[job.id].state) == (2, "rejected")


def test_the_log_says_who_did_what(lanes, index):
    edits.rename_class(index, lanes.id("red"), "crimson", "ops")
    entries = index.log.many(range(1, 9)).values()
    assert [(each.actor, each.action, each.version) for each in entries] == [
        ("test", "upload", None),
        ("worker", "promote", 1),
        ("worker", "promote", 2),
        ("ops", "rename", 3),
    ]
