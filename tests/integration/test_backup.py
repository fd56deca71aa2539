import shutil

import pytest

from everclass_core.blobs.files import Blobs
from everclass_core.errors import Invalid, Unavailable
from everclass_core.index.actions import edits
from everclass_core.index.transactions import dump
from everclass_core.index.versions.retention import needed_blobs
from everclass_core.maintenance.backup import back_up
from everclass_core.maintenance.erasure import erase
from everclass_core.maintenance.restore import restore
from tests.support.lanes import Lanes


def unwatched(done, total):
    pass


@pytest.fixture
def empty(settings, tmp_path):
    """Its worker has stored a start, as in any instance that has been started."""
    changes = {"namespace": f"{settings.namespace}-2", "blob_url": str(tmp_path / "elsewhere")}
    return Lanes(settings.model_copy(update=changes), origin="another")


def test_everything_comes_back_and_a_job_under_way_goes_on(lanes, empty, tmp_path):
    place, seen = str(tmp_path / "backup"), []
    back_up(lanes.blobs, place, unwatched)
    edits.rename_class(lanes.index, lanes.id("red"), "rød", "test")
    lanes.upload(blue=10)
    lanes.quick()

    def meanwhile():
        back_up(lanes.blobs, place, unwatched)
        seen.append(dump.dump(lanes.index))

    lanes.phase(meanwhile=meanwhile)
    summary = restore(empty.blobs, place, unwatched)
    assert (dump.dump(empty.index), summary.batches) == (seen[0], 2)
    assert empty.phase().kind == "full"
    assert empty.answers("red", "blue") == ["rød", "blue"]


def test_a_bad_image_costs_a_backup_that_image_and_no_more(lanes, empty, tmp_path):
    place, digest = str(tmp_path / "backup"), lanes.index.class_images(lanes.id("red")).all()[0]
    next((tmp_path / "blobs").rglob(digest)).write_bytes(b"rotten")
    for summary in (
        back_up(lanes.blobs, place, unwatched),
        restore(empty.blobs, place, unwatched),
    ):
        (damage,) = summary.damaged
        assert lanes.index.images[digest].name in damage.message
        assert not summary.complete
    assert empty.blobs.digests() >= needed_blobs(lanes.index) - {digest}
    assert empty.answers("red") == ["red"]


def test_an_earlier_copy_keeps_a_backup_whole_and_the_next_backup_mends_a_copy(
    lanes, empty, tmp_path
):
    place, (one, other, *_) = str(tmp_path / "backup"), lanes.index.class_images(1).all()
    back_up(lanes.blobs, place, unwatched)
    lanes.blobs.delete(one)
    next((tmp_path / "backup").rglob(other)).write_bytes(b"rotten")
    summary = back_up(lanes.blobs, place, unwatched)
    assert ([each.blob for each in summary.damaged], summary.complete) == ([one], True)
    next((tmp_path / "backup").rglob("index.json.gz")).write_bytes(b"rotten")
    assert restore(empty.blobs, place, unwatched).damaged == []


def test_a_store_that_is_not_mounted_leaves_the_backup_as_it_is(lanes, empty, tmp_path):
    place = str(tmp_path / "backup")
    back_up(lanes.blobs, place, unwatched)
    lanes.upload(blue=5)
    shutil.rmtree(tmp_path / "blobs" / lanes.index.keyspace.prefix.partition(":")[0])
    with pytest.raises(Unavailable, match="mount"):
        back_up(lanes.blobs, place, unwatched)
    assert restore(empty.blobs, place, unwatched).batches == 1


def test_nothing_is_restored_from_a_folder_without_blobs_or_without_an_index(
    lanes, empty, tmp_path
):
    place = tmp_path / "backup"
    back_up(lanes.blobs, str(place), unwatched)
    for path in place.glob("backup/??"):
        shutil.rmtree(path)
    with pytest.raises(Invalid, match="no blobs"):
        restore(empty.blobs, str(place), unwatched)
    with pytest.raises(Invalid, match="no backup"):
        restore(empty.blobs, str(tmp_path / "other"), unwatched)
    assert len(empty.index.batches) == 0


def test_a_backup_holds_only_what_the_index_needs(lanes, settings, tmp_path):
    place, (deleted, erased, *_) = str(tmp_path / "backup"), lanes.index.class_images(1).all()
    back_up(lanes.blobs, place, unwatched)
    edits.relabel_image(lanes.index, deleted, None, "test")
    lanes.blobs.put(b"only classified")
    meanwhile = [lambda: erase(settings, lanes.index, lanes.blobs, erased, "test")]
    back_up(lanes.blobs, place, lambda *_: meanwhile and meanwhile.pop()())
    assert Blobs(place, "backup").digests() == needed_blobs(lanes.index)
    assert not {deleted, erased} & needed_blobs(lanes.index)
