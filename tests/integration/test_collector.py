import os
import threading

import pytest

from everclass_core.errors import Conflict
from everclass_core.index.actions import control, edits
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.stores import shards
from everclass_core.index.versions.retention import kept_versions
from everclass_core.inference.loading import ModelLoader
from everclass_core.maintenance import collector
from everclass_core.maintenance.collector import collect, collect_versions
from everclass_core.records.jobs import Rebuild
from everclass_core.records.record import utc_now
from tests.support.lanes import EXEMPLARS, Lanes
from tests.support.losses import as_a_release_left_it
from tests.support.state import promote, roll_back


@pytest.fixture
def sweep(settings, index, blobs):
    """Two runs, as one only notes what is unused."""

    def run(**changes):
        eager = settings.model_copy(update={"collect_after_seconds": 1e-6} | changes)
        return collect(eager, index, blobs) + collect(eager, index, blobs)

    return run


def test_old_versions_and_deleted_images_go_and_all_that_is_kept_works(lanes, index, blobs, sweep):
    for colour in ("blue", "yellow", "purple"):
        lanes.learn(**{colour: 10})
    removed = set(index.class_images(lanes.id("blue")).all())
    edits.withdraw_batch(index, 3, "test")
    edits.remove_class(index, lanes.id("blue"), "test")
    lanes.quick()
    assert sweep(keep_versions=1, collect_after_seconds=3600) == 0
    assert sweep(keep_versions=1) > len(removed)

    stored = blobs.digests()
    assert not stored & {*removed, index.versions[3].head}
    assert stored >= set(index.batch_images(3, held_out=False).all())
    baseline, for_rollback, live = kept_versions(index)
    assert (baseline.id, for_rollback.id, live) == (2, 6, index.live_version())
    for version in kept_versions(index):
        ModelLoader(blobs, "cpu").load(version)
    with pytest.raises(Conflict, match="retired"):
        promote(index, 3)
    roll_back(index)
    control.retry(index, 3, "test")
    lanes.quick()
    lanes.phase()
    assert lanes.answers("red", "yellow") == ["red", "yellow"]


def test_old_versions_are_bounded_by_bytes_and_their_blobs_do_not_wait_a_day(
    lanes, settings, index, blobs, monkeypatch
):
    weights = [blobs.put(bytes([number]) * 100_000) for number in range(6)]
    for each in weights:
        lanes.upload(red=2)
        lanes.quick()
        lanes.phase(learner_weights=each)
    tight = settings.model_copy(update={"keep_bytes": 250_000})
    assert collect_versions(tight, index, blobs) == 0
    monkeypatch.setattr(collector, "_SECONDS_FOR_RETIRED", 0)
    assert collect_versions(tight, index, blobs) > 0
    # The live version's and the rollback's do not count.
    assert [each in blobs.digests() for each in weights] == [False] * 2 + [True] * 4
    for version in kept_versions(index):
        ModelLoader(blobs, "cpu").load(version)


def test_an_upgrade_retires_nothing_for_its_size(lanes, settings, index, blobs, tmp_path):
    def learn_three():
        for _ in range(3):
            lanes.upload(red=2)
            lanes.quick()
            lanes.phase(learner_weights=blobs.put(os.urandom(100_000)))

    learn_three()
    as_a_release_left_it(settings)
    tight = settings.model_copy(update={"keep_bytes": 0})
    collect_versions(tight, index, blobs)
    assert index.retired.all() == []

    learn_three()
    collect_versions(tight, index, blobs)
    assert min(index.retired.all()) == 9
    collect_versions(tight.model_copy(update={"keep_versions": 2}), index, blobs)
    assert min(index.retired.all()) == 1


def test_embeddings_from_an_earlier_decoding_are_not_used_and_are_collected(
    lanes, index, blobs, sweep, monkeypatch
):
    earlier = index.shards.of(index.bases[1])
    monkeypatch.setattr(shards, "DECODING", shards.DECODING + 1)
    assert earlier
    assert not index.shards.of(index.bases[1])
    sweep()
    assert not earlier & blobs.digests()
    assert not index.shards.lists()


def test_a_running_job_keeps_what_it_wrote_and_what_it_reads(lanes, index, blobs, sweep):
    lanes.upload(blue=10)
    lanes.quick()
    at_stake = []

    def meanwhile():
        at_stake.extend([blobs.put(b"weights"), index.batch_images(2, held_out=False).all()[0]])
        edits.relabel_image(index, at_stake[1], None, "test")
        sweep()
        assert blobs.digests() >= set(at_stake)

    lanes.phase(meanwhile=meanwhile)
    assert index.jobs[2].state == "succeeded"
    sweep()
    assert not blobs.digests() & set(at_stake)


def test_writing_a_condemned_blob_again_saves_it(index, blobs):
    digest = blobs.put(b"content")
    index.pins.note_unused([digest], at=0)
    blobs.put(b"content")
    assert not index.pins.claim_unused(digest, before=utc_now().timestamp())


def test_a_writer_waits_for_a_deletion_under_way(index, blobs):
    digest = blobs.put(b"content")
    index.pins.note_unused([digest], at=0)
    assert index.pins.claim_unused(digest, before=1)
    writer = threading.Thread(target=blobs.put, args=(b"content",))
    writer.start()
    writer.join(0.3)
    blobs.delete(digest)
    index.pins.release_claim(digest)
    writer.join()
    assert blobs.get(digest) == b"content"


def test_a_store_beside_an_empty_index_is_left_alone(blobs, sweep):
    digest = blobs.put(b"content")
    assert (sweep(), blobs.digests()) == (0, {digest})


def test_retaining_only_exemplars(lanes, settings, index, blobs, sweep):
    before = set(index.batch_images(1, held_out=False).all())
    unlearned = lanes.upload(blue=10)
    sweep(retain="exemplars")
    assert len(blobs.digests() & before) == 2 * EXEMPLARS
    assert Catalog(index).batches[unlearned.id] == unlearned
    elsewhere = Lanes(settings.model_copy(update={"work_dir": settings.work_dir / "other"}))
    elsewhere.quick()
    elsewhere.phase()
    assert lanes.answers("red", "green", "blue") == ["red", "green", "blue"]
    with pytest.raises(Conflict, match="EVERCLASS_RETAIN"):
        control.rebuild(index, Rebuild(), "test")
    with pytest.raises(Conflict, match="EVERCLASS_RETAIN"):
        edits.withdraw_batch(index, 1, "test")
