"""Damage that needs no torch to mend. tests/faults/test_damage.py has the rest."""

import shutil
import threading

import pytest

from everclass_core.errors import Unavailable
from everclass_core.index.stores.damage_reports import DamageReports
from everclass_core.index.versions import mending
from everclass_core.maintenance.backup import back_up
from everclass_core.maintenance.checking import check_blobs
from everclass_core.records.scores import Breakdown
from everclass_training.worker.upkeep.chores import Upkeep
from tests.support.jobs import besides_readiness
from tests.support.lanes import Lanes
from tests.support.state import IDENTITY


@pytest.fixture
def check(index, blobs):
    return lambda **options: check_blobs(index, blobs, lambda *_: None, **options)


@pytest.fixture
def mend(settings, index):
    def run():
        upkeep = Upkeep(settings, index, threading.Event())
        upkeep.inspect()
        upkeep.mend_reported()

    return run


def test_a_quick_head_and_breakdowns_come_back_as_they_were(lanes, index, blobs, check, mend):
    lanes.upload(blue=10)
    live = lanes.quick()
    lost = {
        live.head,
        index.versions[1].head,
        *(each.breakdown for each in index.evaluations.all()),
    }
    for digest in lost:
        blobs.delete(digest)
    assert {each.blob for each in check().damaged} == lost
    mend()
    assert (check().damaged, index.live_version(), index.retired.all()) == ([], live, [])
    assert (
        len(Breakdown.model_validate_json(blobs.get(index.evaluations[3].breakdown)).classes) == 3
    )


def test_a_full_versions_head_comes_back_from_its_bases(lanes, index, blobs, check, mend):
    blobs.delete(index.live_version().head)
    mend()
    assert (index.current.get(), index.retired.all(), check().damaged) == (2, [], [])


def test_a_phases_head_is_replaced_by_a_new_version(lanes, index, blobs, check, mend):
    blobs.delete(index.live_version().head)
    blobs.delete(index.bases[index.live_version().base].head)
    mend()
    assert (index.current.get(), index.retired.all(), check().damaged) == (3, [2], [])
    assert lanes.answers("red", "green") == ["red", "green"]


@pytest.mark.parametrize("version", [2, 4], ids=["the baseline of forgetting", "live"])
def test_a_job_that_meets_a_lost_head_goes_on(lanes, index, blobs, version):
    lanes.learn(blue=10)
    blobs.delete(index.versions[version].head)
    lanes.learn(yellow=10)
    assert (index.jobs[3].state, besides_readiness(index.jobs[3])) == ("succeeded", [])
    assert lanes.answers("red", "blue", "yellow") == ["red", "blue", "yellow"]


def test_a_graph_that_is_exported_as_other_bytes_takes_the_lost_ones_place(
    lanes, settings, index, blobs, check
):
    former = index.live_version().top_onnx
    blobs.delete(former)
    mending.replace_graphs(index, {former: blobs.put(IDENTITY + b"\x12\x01x")})  # a producer's name
    assert check().damaged == []
    assert len(Lanes(settings).learn(blue=10).classes) == 3


def test_repair_copies_from_a_backup_and_leaves_out_an_image_that_it_lacks(
    lanes, index, blobs, check, tmp_path
):
    back_up(blobs, place := str(tmp_path / "backup"), lambda *_: None)
    lanes.upload(blue=5)
    old, new = (index.class_images(lanes.id(each)).all()[0] for each in ("red", "blue"))
    for digest in (old, new):
        blobs.delete(digest)
    assert len(check().damaged) == 2
    found = check(repair=True, source=place)
    assert (found.damaged, len(found.repairs)) == ([], 2)
    assert [bool(index.images[each].class_by_batch) for each in (old, new)] == [True, False]


def test_lost_weights_retire_an_old_version_only_on_request(lanes, index, blobs, check, mend):
    lanes.upload(blue=10)
    lanes.quick()
    lanes.phase(learner_weights=(weights := blobs.put(b"weights")))
    lanes.upload(yellow=10)
    lanes.quick()
    lanes.phase(learner_weights=blobs.put(b"later weights"))
    blobs.delete(weights)
    blobs.delete(index.evaluations[6].breakdown)
    mend()
    assert (index.retired.all(), [each.derived for each in check().damaged]) == ([], [False])
    assert "No worker" in check(repair=True).repairs[0]
    mend()
    assert (index.retired.all(), check().damaged) == ([4, 5], [])


def test_nothing_is_given_up_for_a_store_that_is_not_mounted(lanes, settings, index, check, mend):
    lanes.upload(blue=10)
    shutil.move(folder := f"{settings.blob_url}/{settings.namespace}", f"{folder}-away")
    for attempt in (lambda: check(repair=True), mend):
        with pytest.raises(Unavailable, match="mount"):
            attempt()
    lanes.quick()
    assert (index.retired.all(), DamageReports(index).all()) == ([], set())
    assert all(image.class_by_batch for image in index.images.all())
