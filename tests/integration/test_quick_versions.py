import shutil

import pytest

from everclass_core.index.actions import control
from everclass_training.worker.publishing import embeddings
from tests.support.jobs import besides_readiness
from tests.support.lanes import Lanes
from tests.support.state import job_states, roll_back


def outcomes(job):
    return [stage and (stage.version, stage.outcome) for stage in (job.quick, job.full)]


def test_a_class_is_served_before_its_phase_and_again_after_it(lanes, index):
    lanes.upload(blue=10)
    quick = lanes.quick()
    assert (quick.kind, quick.base, job_states(index)[-1]) == ("quick", 1, "queued")
    assert lanes.answers("red", "green", "blue") == ["red", "green", "blue"]
    full = lanes.phase()
    assert (full.kind, full.base, lanes.has_own_head(full)) == ("full", 2, True)
    assert outcomes(index.jobs[2]) == [(3, "promoted"), (4, "promoted")]
    assert quick.new_class_ids == full.new_class_ids == {lanes.id("blue")}


def test_forgetting_compares_with_the_first_model_on_the_same_images(lanes, index):
    lanes.learn(blue=20)
    lanes.upload(split="test", red=("blue", 6), green=24)
    scores = index.evaluations[lanes.quick().id]
    assert (scores.baseline, scores.by_step["1"].value, scores.by_step["2"].value) == (2, 0.8, 1)
    first_model = index.evaluations[roll_back(index).id]
    lanes.quick()
    assert first_model.forgetting is None
    assert scores.forgetting == pytest.approx(index.evaluations[2].accuracy.all.value - 0.8)
    assert scores.forgetting > 0


def test_only_the_new_images_are_read_even_by_another_worker(lanes, settings, monkeypatch):
    read, reader = [], embeddings.pixel_reader
    monkeypatch.setattr(
        embeddings,
        "pixel_reader",
        lambda *args: lambda keys: read.extend(keys) or reader(*args)(keys),
    )
    shutil.rmtree(settings.work_dir)
    lanes.upload(blue=10)
    assert len(Lanes(settings).quick().classes) == 3
    assert sorted(read) == lanes.index.class_images(lanes.id("blue")).all()


def test_damaged_embeddings_are_computed_again(lanes, settings, index):
    for shard in index.shards.of(index.bases[1]):
        next(settings.work_dir.parent.glob(f"blobs/**/{shard}")).write_bytes(b"damaged")
    lanes.upload(blue=10)
    Lanes(settings).quick()
    assert lanes.answers("red", "blue") == ["red", "blue"]


def test_a_running_phase_neither_delays_a_class_nor_loses_it(lanes, index):
    def yellow_arrives():
        lanes.upload(yellow=10)
        lanes.quick()
        assert lanes.answers("yellow") == ["yellow"]
        control.cancel(index, 3, "test")

    lanes.upload(blue=10)
    lanes.quick()
    full = lanes.phase(meanwhile=yellow_arrives)
    assert (full.kind, full.covers, index.bases[full.base].absorbed) == ("full", [1, 2, 3], [1, 2])
    assert lanes.answers("red", "blue", "yellow") == ["red", "blue", "yellow"]
    assert (index.batches[3].state, len(lanes.requests)) == ("head-only", 2)


def test_three_images_beside_classes_of_five_hundred(settings):
    lanes = Lanes(settings, frozen=True)
    lanes.learn(red=500, green=500)
    assert lanes.learn(yellow=3).kind == "quick"
    assert lanes.answers("red", "green", "yellow") == ["red", "green", "yellow"]
    assert (job_states(lanes.index), lanes.requests) == (["succeeded"] * 2, [])


def test_with_nothing_pretrained_the_first_version_is_a_full_one(settings, index):
    lanes = Lanes(settings, pretrained=False)
    assert lanes.learn(red=10, green=10).id == 1
    assert outcomes(index.jobs[1]) == [None, (1, "promoted")]
    lanes.upload(blue=10)
    assert lanes.quick().kind == "quick"


def test_a_first_single_class_waits_and_both_are_then_served(settings, index):
    lanes = Lanes(settings)
    assert (lanes.learn(red=10), job_states(index)) == (None, ["waiting"])
    assert lanes.learn(green=10).covers == [1, 2]


def test_a_rejected_phase_leaves_its_quick_version_live(lanes, index):
    lanes.upload(blue=10)
    lanes.quick()
    assert lanes.phase(export_error=1).id == 3
    assert (index.jobs[2].state, index.batches[2].state) == ("rejected", "head-only")
    lanes.learn(yellow=10)
    assert lanes.answers("blue", "yellow") == ["blue", "yellow"]
    assert set(lanes.requests[-1].images.values()) == {lanes.id("yellow")}
    control.retry(index, 2, "test")
    assert index.bases[lanes.phase().base].absorbed == [1, 3, 2]


@pytest.mark.parametrize("frozen", [False, True])
def test_swapped_labels_make_no_quick_version_and_spare_the_batch_beside_them(settings, frozen):
    lanes = Lanes(settings, frozen=frozen)
    lanes.learn(red=40, green=40)
    lanes.upload(red=("green", 99), green=("red", 99))
    lanes.upload(blue=10)
    assert lanes.quick().covers == [1, 3]
    job = lanes.index.jobs[2]
    assert job.held if frozen else job.quick.outcome == "rejected"  # 3 exemplars judge no label
    lanes.phase()
    assert job_states(lanes.index) == ["succeeded", "rejected", "succeeded"]
    assert lanes.index.batches[2].state == "aside"
    assert lanes.answers("red", "green", "blue") == ["red", "green", "blue"]


def test_a_known_class_under_a_new_name_is_pointed_out(settings, index):
    lanes = Lanes(settings, frozen=True)
    lanes.learn(red=120, green=40)
    lanes.learn(crimson=("red", 40), blue=40)
    warning, fall = besides_readiness(index.jobs[2])
    assert (fall.code, fall.labels) == ("class_fell", ["red"])
    assert (warning.code, warning.label, warning.looks_like) == ("look_alike", "crimson", "red")
    assert f"{round(34 * warning.share)} of its 34 training images" in warning.message


def test_only_the_first_job_is_told_that_a_trained_head_was_dropped(settings, index):
    lanes = Lanes(settings, dropped_head=37)
    lanes.learn(red=10, green=10)
    lanes.learn(blue=10)
    told = [[w.message for w in index.jobs[j].warnings if w.code == "head_dropped"] for j in (1, 2)]
    assert [len(each) for each in told] == [1, 0]
    assert "37 classes" in told[0][0]
