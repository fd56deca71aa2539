import json
import threading
from contextlib import suppress

import httpx
import pytest
from redis import Redis

from everclass import EverclassError
from everclass_core.blobs.files import digest_of
from everclass_core.blobs.shard_files import store_shard, unpack_shard
from everclass_core.cache.work_files import checkpoint_folder, note_images
from everclass_core.errors import NotFound
from everclass_core.index.actions import control, edits
from everclass_core.index.actions.uploads import add_batch
from everclass_core.index.catalog.arrivals import Upload
from everclass_core.index.stores.erasures import Erasures
from everclass_core.index.transactions import dump
from everclass_core.index.versions import retention
from everclass_core.maintenance import erasure
from everclass_core.records.catalog import Skipped
from everclass_core.records.jobs import Rebuild
from everclass_core.records.scores import Breakdown
from everclass_core.settings import Settings
from everclass_training.worker.upkeep.chores import Upkeep
from tests.support.lanes import Lanes
from tests.support.pictures import shades, swatch
from tests.support.processes import RedisServer, everclass
from tests.support.service import client_of_own_service
from tests.support.traces import derived_files, files_with

NAME = "red/Åse Nordmann (1).png"
(PHOTO,) = shades("red", [9999])


def send(lanes, name=NAME, label="red", split="train", skipped=()):
    (other,) = shades("red", [5000 + len(lanes.index.batches)])
    uploads = [
        Upload("red/other.png", "red", lanes.blobs.put(other), len(other)),
        Upload(name, label, digest := lanes.blobs.put(PHOTO), len(PHOTO)),
    ]
    add_batch(lanes.index, uploads, skipped, split, "test")
    return digest


@pytest.fixture
def photo(lanes):
    """It is an exemplar of the live version, 4."""
    digest = send(lanes)
    lanes.learn_all()
    return digest


@pytest.fixture
def erase(settings, index, blobs):
    return lambda digest, **more: erasure.erase(settings, index, blobs, digest, "test", **more)


def stored_text(index):
    return json.dumps(dump.dump(index), ensure_ascii=False)


def remains(erased):
    return {each.kind: each.versions for each in erased.remains}


def upkeep(settings, index, **changes):
    return Upkeep(settings.model_copy(update=changes), index, threading.Event())


def embedded(index, blobs):
    return {
        key for shard in index.shards.of(index.bases[1]) for key in unpack_shard(blobs.get(shard))
    }


@pytest.mark.parametrize("state", ["in use", "relabelled", "deleted", "set aside", "renamed"])
def test_nothing_of_an_image_stays_and_learning_goes_on(
    lanes, index, blobs, photo, erase, tmp_path, state
):
    send(lanes, "Nordmann again.png", "green", skipped=[Skipped(name=NAME, reason="no label")])
    lanes.learn_all()
    if state in ("relabelled", "deleted", "renamed"):
        edits.relabel_image(index, photo, "green" if state == "relabelled" else None, "test")
    if state == "renamed":
        send(lanes, "red/Nordmann 2.png")
    if state == "set aside":
        edits.withdraw_batch(index, 2, "test")
    others = embedded(index, blobs) - {photo}
    assert len(derived_files(tmp_path, photo)) >= 3

    erase(photo)
    assert "Nordmann" not in stored_text(index)
    assert derived_files(tmp_path, photo) == []
    assert embedded(index, blobs) == others
    if state == "set aside":
        control.retry(index, 2, "test")
    lanes.upload(blue=10)
    lanes.learn_all()
    assert lanes.answers("red", "green", "blue") == ["red", "green", "blue"]
    assert derived_files(tmp_path, photo) == []


@pytest.mark.parametrize("name", [NAME, "image"])
def test_a_warning_loses_the_name_and_keeps_its_words(lanes, index, blobs, erase, name):
    blobs.delete(
        digest := send(lanes, name, skipped=[Skipped(name="a.txt", reason="not an image")])
    )
    lanes.learn_all()
    assert name in index.jobs[2].warnings[0].message
    erase(digest)
    assert "copy of (erased) is damaged" in index.jobs[2].warnings[0].message
    assert index.batches[2].skipped == [Skipped(name="a.txt", reason="not an image")]


def test_following_the_advice_leaves_no_model_that_derives_from_it(lanes, index, photo, erase):
    erased = erase(photo)
    assert erased.effect.refit
    assert remains(erased) == {"trained_top": [4], "older_versions": [3, 4], "backups": []}
    head = index.live_version().head
    assert lanes.quick().head != head
    control.rebuild(index, Rebuild(), "test")
    lanes.learn_all()
    assert remains(erase(photo)) == {"older_versions": [3, 4, 5], "backups": []}
    erased = erase(photo, retire=True)
    assert (erased.retired, remains(erased)) == ([3, 4, 5], {"backups": []})
    assert lanes.learn(blue=10).kind == "full"


def test_a_mistaken_test_image_leaves_the_breakdowns_and_no_model_derives_from_it(
    lanes, index, blobs, erase
):
    digest = send(lanes, label="green", split="test")
    lanes.learn_all()

    def mistakes():
        stored = blobs.get(index.evaluations[2].breakdown)
        return [each.images for each in Breakdown.model_validate_json(stored).confusions]

    assert mistakes() == [[digest]]
    assert remains(erase(digest)) == {"backups": []}
    assert mistakes() == [[]]


@pytest.mark.parametrize(
    "step", ["_delete_files", "forget_images", "remove_from_shards", "rewrite_server_files"]
)
def test_a_worker_finishes_an_erasure_that_was_cut_short(
    settings, index, photo, erase, tmp_path, monkeypatch, step
):
    def die(*_):
        raise SystemExit

    next(tmp_path.rglob(photo)).with_name(f"{photo}#1").write_bytes(PHOTO)
    with monkeypatch.context() as patch:
        patch.setattr(erasure, step, die)
        with pytest.raises(SystemExit):
            erase(photo)
    assert Erasures(index).unfinished.all() == [1]
    upkeep(settings, index, lease_seconds=0).follow_erasures()
    assert (derived_files(tmp_path, photo), Erasures(index).unfinished.all()) == ([], [])


def test_a_worker_elsewhere_forgets_it_when_it_comes_back(lanes, settings, index, erase, tmp_path):
    elsewhere = settings.model_copy(update={"work_dir": tmp_path / "elsewhere"})
    digest = send(lanes)
    Lanes(elsewhere).quick()
    with_it, without = (checkpoint_folder(elsewhere) / f"{n}.safetensors" for n in (1, 2))
    for checkpoint, images in ((with_it, [digest]), (without, ["another"])):
        note_images(checkpoint, images)
        checkpoint.touch()
    erase(digest)
    assert derived_files(tmp_path, digest)
    upkeep(elsewhere, index).follow_erasures()
    assert (derived_files(tmp_path, digest), with_it.exists(), without.exists()) == (
        [],
        False,
        True,
    )


def test_a_phase_that_trains_on_it_starts_again_and_what_it_wrote_late_goes(
    lanes, settings, index, blobs, erase, tmp_path
):
    digest = send(lanes)
    lanes.quick()

    def meanwhile():
        erase(digest)
        store_shard(index, blobs, [digest], lanes._mean_colours(index.class_images(1).all()[:1]))

    lanes.phase(meanwhile=meanwhile)
    assert index.jobs[2].state == "succeeded"
    assert [digest in each.images for each in lanes.requests[1:]] == [True, False]
    upkeep(settings, index, lease_seconds=0).follow_erasures()
    assert derived_files(tmp_path, digest) == []
    assert "trained_top" not in remains(erase(digest))


def test_a_phase_that_does_not_read_it_goes_on(lanes, index, erase):
    exemplars = {key for keys in index.exemplars(index.bases[1]).values() for key in keys}
    spare = sorted(set(index.batch_images(1, held_out=False).all()) - exemplars)
    lanes.upload(blue=5)
    lanes.quick()
    assert lanes.phase(meanwhile=lambda: [erase(each) for each in spare[:3]]).kind == "full"
    assert len(lanes.requests) == 2


def test_it_can_be_uploaded_again(lanes, settings, index, blobs, photo, erase):
    erase(photo)
    send(lanes)
    upkeep(settings, index, lease_seconds=0).follow_erasures()
    lanes.learn_all()
    assert (blobs.get(photo), index.images[photo].name) == (PHOTO, NAME)
    assert photo in lanes.requests[-1].images


def test_the_last_image_of_one_of_two_classes_is_erased_too(settings, index, blobs, erase):
    lanes = Lanes(settings)
    lanes.learn(red=5, green=1)
    (digest,) = index.class_images(lanes.id("green")).all()
    assert "live_head" in remains(erase(digest))
    assert blobs.find(digest) is None
    lanes.quick()
    lanes.upload(blue=5)
    lanes.learn_all()
    assert lanes.labels() == ["red", "blue"]


def test_a_blob_outside_the_catalog_is_erased_only_if_it_is_an_image(lanes, index, blobs, erase):
    digest, revision = blobs.put(swatch("blue")), index.revision()
    for _ in range(2):
        assert remains(erase(digest)) == {"backups": []}
    assert (blobs.find(digest), index.revision()) == (None, revision)
    for other in (*retention.model_blobs(index), "0" * 64, "../x"):
        with pytest.raises(NotFound):
            erase(other)
    assert lanes.answers("red") == ["red"]


def test_redis_rewrites_its_log_and_its_snapshot_or_the_answer_says_that_it_did_not(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        redis = Redis.from_url(server.url)
        redis.config_set("rdbcompression", "no")  # so that a search would find the name
        settings = Settings(redis_url=server.url, blob_url=str(tmp_path / "b"), work_dir=tmp_path)
        lanes = Lanes(settings)
        digest = send(lanes)
        redis.save()
        assert {path.suffix for path in files_with(tmp_path, b"Nordmann")} == {".aof", ".rdb"}
        redis.execute_command("ACL SETUSER default -bgrewriteaof")
        stores = settings, lanes.index, lanes.blobs
        assert "redis_files" in remains(erasure.erase(*stores, digest, "test"))
        redis.execute_command("ACL SETUSER default +bgrewriteaof")
        assert "redis_files" not in remains(erasure.erase(*stores, digest, "test"))
        assert files_with(tmp_path, b"Nordmann") == []


def test_the_route_the_client_and_the_command(settings, photo):
    with client_of_own_service(settings) as client:
        url = client.url
        routes = [f"{url}/v1/images/{photo}{part}" for part in ("/thumbnail", "/file")]
        assert {httpx.get(route).headers["Cache-Control"] for route in routes} == {"no-store"}
        with pytest.raises(EverclassError, match="erase"):
            client.delete_image(photo, retire=True)
        assert client.delete_image(photo, erase=True).id == photo
        assert {httpx.get(route).status_code for route in routes} == {404}
        said = everclass("images", "delete", photo, "--erase", "--retire", "--url", url).stdout
        assert "everclass rebuild" in said
        assert "Retired versions 3." in said


@pytest.fixture
def reviewing(lanes, settings):
    with client_of_own_service(settings, review_size=10) as client:
        yield client


@pytest.mark.parametrize("is_stored", [True, False])
def test_an_image_classified_just_before_is_not_kept_just_after(
    lanes, reviewing, tmp_path, monkeypatch, is_stored
):
    digest = send(lanes) if is_stored else digest_of(PHOTO)
    observer, offers = reviewing.context.observer, []
    with monkeypatch.context() as patch:
        patch.setattr(observer, "offer", offers.append)
        reviewing.classify(PHOTO)
    with suppress(EverclassError):
        reviewing.delete_image(digest, erase=True)
    observer.offer(*offers)
    observer.flush()
    assert (lanes.index.review.ids(), derived_files(tmp_path, digest)) == ([], [])


def test_a_dismissed_image_is_erased_from_the_files_of_redis(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        settings = Settings(redis_url=server.url, blob_url=str(tmp_path / "b"), work_dir=tmp_path)
        Lanes(settings).learn(red=5, green=5)
        (tmp_path / "Nordmann.png").write_bytes(PHOTO)
        with client_of_own_service(settings, review_size=10) as client:
            (answer,) = client.classify(tmp_path / "Nordmann.png").predictions
            client.context.observer.flush()
            assert client.dismiss([answer.id]).dismissed == 1
            assert files_with(tmp_path / "redis", b"Nordmann")
            assert client.delete_image(answer.id, erase=True).id == answer.id
        assert files_with(tmp_path / "redis", b"Nordmann") == []


@pytest.mark.parametrize("written", ["before", "after"])
def test_an_image_erased_during_its_upload_stays_erased(
    lanes, client, index, photo, erase, tmp_path, monkeypatch, written
):
    put = client.context.blobs.put

    def put_around_an_erasure(data):
        if data == PHOTO and written == "after":
            erase(photo)
        digest = put(data)
        if data == PHOTO and written == "before":
            erase(photo)
        return digest

    monkeypatch.setattr(client.context.blobs, "put", put_around_an_erasure)
    receipt = client.upload({NAME: PHOTO, "red/fine.png": shades("red", [7777])[0]})
    lanes.learn_all()
    assert (receipt.accepted, [each.name for each in receipt.skipped]) == (1, ["(erased)"])
    assert "Nordmann" not in stored_text(index)
    assert derived_files(tmp_path, photo) == []


def test_finishing_an_erasure_spares_an_upload_that_began_after_it(
    lanes, settings, index, blobs, photo, erase
):
    lanes.upload(blue=5)
    lanes.quick()
    lanes.phase(meanwhile=lambda: erase(photo))
    blobs.put(PHOTO)
    assert Erasures(index).unfinished.all() == [1]
    upkeep(settings, index, lease_seconds=0).follow_erasures()
    assert blobs.get(photo) == PHOTO
