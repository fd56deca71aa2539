import pytest

from everclass_core.errors import Conflict, Invalid
from everclass_core.index.actions import control, edits
from everclass_core.index.actions.uploads import add_batch
from everclass_core.index.catalog.arrivals import Upload
from everclass_core.index.catalog.catalog import Catalog
from tests.support.lanes import EXEMPLARS, Lanes
from tests.support.state import job_states, roll_back


def exemplars(index):
    return index.exemplars(index.bases[index.live_version().base])


def test_a_rename_is_live_at_once_and_the_old_label_still_arrives(lanes, index):
    edits.rename_class(index, lanes.id("red"), "Crimson", "test")
    assert lanes.answers("red") == ["Crimson"]
    assert index.evaluations[3].accuracy == index.evaluations[2].accuracy
    assert lanes.upload(red=2).classes == {"Crimson": 2}


def test_a_rename_never_merges_but_two_classes_can_swap_names(lanes, index):
    red, green = lanes.id("red"), lanes.id("green")
    with pytest.raises(Conflict, match="merge"):
        edits.rename_class(index, red, "GREEN", "test")
    for class_id, label in ((red, "spare"), (green, "red"), (red, "green")):
        edits.rename_class(index, class_id, label, "test")
    assert lanes.answers("red", "green") == ["green", "red"]
    assert (lanes.id("green"), lanes.id("red")) == (red, green)


def test_a_merged_class_answers_for_both_now_and_in_the_next_phase(lanes, index):
    lanes.learn(blue=20)
    red = lanes.id("red")
    edits.merge_classes(index, lanes.id("blue"), red, "test")
    assert lanes.answers("red", "green", "blue") == ["red", "green", "red"]
    scored = index.evaluations[lanes.quick().id].accuracy.all
    assert (scored.value, scored.n, Catalog(index).image_counts()[red]) == (1, 9, 40)
    lanes.learn(yellow=10)
    assert {each: len(keys) for each, keys in lanes.requests[-1].exemplars.items()} == {
        red: 2 * EXEMPLARS,
        lanes.id("green"): EXEMPLARS,
    }


def test_neither_a_running_phase_nor_an_older_version_brings_a_removed_class_back(lanes, index):
    lanes.learn(blue=10)
    lanes.upload(yellow=10)
    lanes.quick()
    full = lanes.phase(meanwhile=lambda: edits.remove_class(index, lanes.id("red"), "test"))
    assert (full.kind, len(lanes.requests)) == ("full", 3)
    assert lanes.answers("green", "blue", "yellow") == lanes.labels() == ["green", "blue", "yellow"]
    roll_back(index)
    assert lanes.labels() == ["green", "blue"]
    with pytest.raises(Conflict, match="fewer than two"):
        roll_back(index)
    assert index.batches[2].state == "active"


def test_a_removed_class_frees_its_label_and_its_images(lanes, index):
    lanes.learn(blue=10)
    blue = lanes.id("blue")
    again = [Upload("again", "blue", digest) for digest in index.class_images(blue).all()]
    edits.remove_class(index, blue, "test")
    assert add_batch(index, again, [], "train", "test").accepted == 10
    lanes.quick()
    lanes.phase()
    assert blue not in lanes.requests[-1].exemplars
    assert (lanes.answers("blue"), lanes.id("blue")) == (["blue"], blue + 1)


def test_a_first_phase_that_loses_its_second_class_waits_for_another(settings, index):
    lanes = Lanes(settings, pretrained=False)
    lanes.upload(red=10, green=10)
    lanes.quick()
    lanes.phase(meanwhile=lambda: edits.remove_class(index, lanes.id("red"), "test"))
    assert job_states(index) == ["waiting"]
    assert lanes.learn(blue=10).covers == [1, 2]


def test_the_last_two_classes_stay(lanes, index):
    with pytest.raises(Conflict, match="fewer than two"):
        edits.remove_class(index, lanes.id("red"), "test")
    assert (index.current.get(), len(index.class_images(lanes.id("red")).all())) == (2, 20)


def test_withdrawing_a_batch_keeps_the_later_ones_and_can_be_undone(lanes, index):
    lanes.learn(blue=10)
    lanes.learn(yellow=10)
    edits.withdraw_batch(index, 2, "test")
    assert lanes.labels() == ["red", "green", "yellow"]
    lanes.learn(purple=10)
    assert lanes.requests[-1].absorbed == [1, 3, 4]
    roll_back(index)
    assert index.live_version().covers == [1, 3]
    control.retry(index, 2, "test")
    lanes.quick()
    lanes.phase()
    assert lanes.answers("blue", "yellow") == ["blue", "yellow"]
    assert job_states(index)[1] == "succeeded"


def test_a_rollback_brings_back_no_withdrawn_batch(lanes, index):
    lanes.learn(blue=10)
    lanes.learn(yellow=10)
    edits.withdraw_batch(index, 2, "test")
    assert roll_back(index).covers == [1]


def test_a_withdrawn_batch_s_exemplars_are_replaced_and_its_influence_goes(lanes, index):
    lanes.learn(red=("blue", 4), yellow=4)
    assert lanes.answers("blue") == ["red"]
    wrong = set(index.batch_images(2, held_out=False).all())
    edits.withdraw_batch(index, 2, "test")
    refitted = lanes.quick()
    assert (lanes.has_own_head(refitted), lanes.answers("red")) == (False, ["red"])
    lanes.learn(blue=10)
    replayed = lanes.requests[-1].exemplars[lanes.id("red")]
    assert (len(replayed), wrong & set(replayed)) == (EXEMPLARS, set())


def test_withdrawing_a_batch_in_training_stops_that_phase(lanes, index):
    lanes.upload(blue=10)
    lanes.upload(yellow=10)
    lanes.quick()
    lanes.phase(meanwhile=lambda: edits.withdraw_batch(index, 2, "test"))
    assert [request.absorbed for request in lanes.requests[1:]] == [[1, 2, 3], [1, 3]]
    assert job_states(index) == ["succeeded", "cancelled", "succeeded"]


def test_relabelling_and_deleting_exemplars_reach_the_head_and_the_next_phase(lanes, index):
    red, green = lanes.id("red"), lanes.id("green")
    moved, deleted, _ = exemplars(index)[red]
    edits.relabel_image(index, moved, "green", "test")
    edits.relabel_image(index, deleted, None, "test")
    assert lanes.quick().head != index.versions[2].head
    assert Catalog(index).image_counts() == {red: 18, green: 21}
    lanes.learn(blue=10)
    replayed = lanes.requests[-1].exemplars
    assert moved in replayed[green]
    assert (len(replayed[red]), {moved, deleted} & set(replayed[red])) == (EXEMPLARS, set())


def test_relabelling_a_held_out_image_changes_the_score_and_not_the_model(lanes, index):
    digest = next(
        each for each in index.class_images(lanes.id("red")).all() if index.images[each].held_out
    )
    with pytest.raises(Invalid, match="No class is called"):
        edits.relabel_image(index, digest, "blue", "test")
    edits.relabel_image(index, digest, "green", "test")
    assert lanes.quick().id == 2
    assert index.evaluations[2].accuracy.all.value == 5 / 6
