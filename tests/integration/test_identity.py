"""Nothing is written or deleted on the word of an index that the files do not belong to."""

import gzip
import json
import shutil

import pytest

from everclass import EverclassError
from everclass_core.blobs.index_copy import save_copy
from everclass_core.blobs.store import Mismatch, Store
from everclass_core.errors import Conflict
from everclass_core.index.actions import control
from everclass_core.index.transactions import dump
from everclass_core.maintenance.backup import back_up
from everclass_core.maintenance.checking import check_blobs
from everclass_core.maintenance.collector import collect
from everclass_core.maintenance.erasure import erase
from everclass_core.maintenance.restore import adopt, restore
from tests.support.lanes import Lanes
from tests.support.losses import as_a_release_left_it, empty_redis, snapshot_of_redis, unmounted
from tests.support.pictures import photos, swatch
from tests.support.processes import environment_of, eventually, everclass
from tests.support.state import upload
from tests.support.traces import derived_files, files_with


def unwatched(*_):
    pass


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sweep(settings):
    store, eager = Store(settings), settings.model_copy(update={"collect_after_seconds": 1e-6})
    return sum(collect(eager, store.index, store) for _ in range(2))


@pytest.fixture
def place(lanes, tmp_path):
    back_up(lanes.blobs, str(tmp_path / "backup"), unwatched)
    return str(tmp_path / "backup")


@pytest.fixture
def other(settings):
    """Another instance, with the same photos."""
    lanes = Lanes(settings.model_copy(update={"namespace": f"{settings.namespace}-2"}))
    lanes.learn(red=20, green=20)
    return lanes


@pytest.mark.parametrize("is_upgrade", [False, True])
def test_an_emptied_redis_costs_no_file(client, settings, index, place, tmp_path, is_upgrade):
    if is_upgrade:
        as_a_release_left_it(settings)
    before = files(tmp_path / "blobs") | files(tmp_path / "backup")
    empty_redis(settings)

    with pytest.raises(EverclassError, match="everclass restore") as refusal:
        client.upload(photos("blue", range(2)))
    assert (refusal.value.status, len(index.batches)) == (503, 0)

    upload(index, {"blue": 1})  # as an earlier release would have let it
    with pytest.raises(Mismatch):
        sweep(settings)
    with pytest.raises(Mismatch):
        back_up(Store(settings), place, unwatched)
    assert files(tmp_path / "blobs") | files(tmp_path / "backup") == before
    assert client.classify(swatch("red")).predictions[0].label == "red"


def test_a_redis_that_went_back_deletes_nothing_and_is_brought_forward(lanes, settings, index):
    go_back = snapshot_of_redis(settings)
    lanes.learn(blue=8)
    save_copy(lanes.blobs)
    latest = dump.dump(index)
    go_back()

    with pytest.raises(Mismatch, match="lacks changes"):
        sweep(settings)
    assert restore(Store(settings), None, unwatched).complete
    assert dump.dump(index) == latest
    assert lanes.answers("red", "blue") == ["red", "blue"]


def test_an_index_that_went_another_way_is_given_up_or_adopted_only_if_asked(lanes, settings):
    go_back, store = snapshot_of_redis(settings), Store(settings)
    lanes.upload(blue=8)
    save_copy(store)
    go_back()
    for paused in (True, False):
        control.set_paused(lanes.index, paused, "test")
    with pytest.raises(Mismatch):
        store.verify()
    with pytest.raises(Conflict, match="--force"):
        restore(store, None, unwatched)

    go_astray = snapshot_of_redis(settings)
    assert restore(store, None, unwatched, force=True).batches == 2
    go_astray()
    adopt(store)
    assert sweep(settings) >= 8


def test_a_healthy_index_is_not_replaced_by_its_copy(lanes):
    save_copy(lanes.blobs)
    with pytest.raises(Conflict):
        restore(lanes.blobs, None, unwatched)


def test_a_restore_names_what_came_after_the_copy_and_erasure_finds_its_embeddings(
    lanes, settings, index, tmp_path
):
    save_copy(lanes.blobs)
    late = lanes.upload(blue=3)
    lanes.quick()
    digests = index.batch_images(late.id, held_out=False).all()
    empty_redis(settings)

    summary = restore(store := Store(settings), None, unwatched)
    assert (summary.batches, summary.unindexed) == (1, digests)
    erase(settings, index, store, digests[0], "test")
    assert derived_files(tmp_path, digests[0]) == []


def test_uploads_are_in_the_copy_although_no_worker_runs(client, settings, index):
    client.upload(photos("blue", range(2)))
    eventually(lambda: index.copied.get() == index.commits())
    empty_redis(settings)
    assert restore(Store(settings), None, unwatched).batches == 2


def test_an_erasure_reaches_the_copy(client, settings, index, tmp_path):
    client.upload({"blue/Nordmann.png": swatch("blue")})
    eventually(lambda: files_with(tmp_path / "blobs", b"Nordmann"))
    client.delete_image(client.images("blue")[0].id, erase=True)
    assert files_with(tmp_path / "blobs", b"Nordmann") == []


def test_an_empty_mount_point_takes_no_upload_and_no_erasure(client, settings, index):
    image = client.images("red")[0].id
    with unmounted(settings):
        for action in (
            lambda: client.upload(photos("blue", range(2))),
            lambda: client.feedback(swatch("red"), "red"),
            lambda: client.delete_image(image, erase=True),
        ):
            with pytest.raises(EverclassError, match="mount its disk"):
                action()
    assert (len(index.batches), client.images("red")[0].id) == (1, image)
    assert client.upload(photos("blue", range(2))).accepted == 2


def test_another_instances_store_is_refused(lanes, other, settings, tmp_path):
    own, others = (tmp_path / "blobs" / f"{settings.namespace}{end}" for end in ("", "-2"))
    shutil.rmtree(own)
    others.rename(own)
    with pytest.raises(Mismatch, match="different instances"):
        sweep(settings)
    with pytest.raises(Mismatch):
        check_blobs(lanes.index, Store(settings), unwatched, repair=True)


def test_a_lost_store_is_filled_again_from_a_backup(lanes, settings, place, tmp_path):
    shutil.rmtree(tmp_path / "blobs" / settings.namespace)
    assert not check_blobs(lanes.index, lanes.blobs, unwatched, repair=True, source=place).damaged
    assert lanes.learn(blue=8).kind == "full"


def test_a_backup_is_replaced_only_by_a_later_state_of_its_instance(
    lanes, other, settings, place, tmp_path
):
    go_back = snapshot_of_redis(settings)
    lanes.upload(blue=8)
    back_up(lanes.blobs, place, unwatched)
    before = files(tmp_path / "backup")

    with pytest.raises(Conflict, match="another instance"):
        back_up(other.blobs, place, unwatched)
    go_back()
    for _ in range(3):  # as it was, and once it has gone further another way
        with pytest.raises(Conflict, match="this copy of the instance lacks"):
            back_up(lanes.blobs, place, unwatched)
        lanes.upload(yellow=1)
    assert files(tmp_path / "backup") == before
    assert back_up(other.blobs, place, unwatched, force=True).batches == 1


def test_existing_data_and_its_backup_gain_one_identity(lanes, settings, tmp_path):
    as_a_release_left_it(settings)
    (tmp_path / "backup" / "backup").mkdir(parents=True)
    (tmp_path / "backup" / "backup" / "index.json.gz").write_bytes(
        gzip.compress(json.dumps({"format": 1, "index": dump.dump(lanes.index)}).encode())
    )
    lanes.blobs.verify()
    lanes.upload(blue=8)
    assert back_up(lanes.blobs, str(tmp_path / "backup"), unwatched).batches == 2


def test_a_backup_does_not_displace_the_stores_newer_index(lanes, settings, place):
    lanes.upload(blue=8)
    save_copy(lanes.blobs)
    empty_redis(settings)
    with pytest.raises(Conflict, match="without a backup"):
        restore(Store(settings), place, unwatched)
    assert len(restore(Store(settings), place, unwatched, force=True).unindexed) == 8


def test_a_shared_redis_names_the_namespaces_that_a_backup_leaves_out(
    lanes, other, settings, tmp_path
):
    result = everclass("backup", tmp_path / "backup", env=environment_of(settings))
    assert (result.returncode, f"{settings.namespace}-2" in result.stderr) == (0, True)
