"""Keeping classified images, grouping them, and teaching a group."""

import io
import threading

import httpx
import numpy as np
import pytest
from PIL import Image

from everclass import Client, EverclassError
from everclass_core.blobs.files import Blobs, digest_of
from everclass_core.errors import Unavailable
from everclass_core.maintenance.backup import back_up
from everclass_core.review import Review
from everclass_serving.inference import observer
from everclass_training.worker.upkeep.grouping import Grouper
from tests.support.pictures import encode, photos, shades, swatch
from tests.support.processes import eventually, everclass
from tests.support.service import client_of_own_service
from tests.support.traces import files_with

YELLOW, BLUE = shades("yellow", range(20)), shades("blue", range(500, 520))
RED = shades("red", range(500, 540))


@pytest.fixture(autouse=True)
def _shades_are_different_scenes(monkeypatch):
    """In three dimensions they lie as close together as frames of one scene do in hundreds."""
    monkeypatch.setattr(observer, "_SAME_SCENE", 1e-5)


@pytest.fixture
def client(lanes, settings):
    lanes.learn(blue=20)
    with client_of_own_service(settings, review_size=100) as client:
        yield client


def traffic(client, images):
    ids = [each.id for each in client.classify(*images).predictions]
    client.context.observer.flush()
    return ids


def kept(client):
    return [each.id for each in client.review()]


def stored_copies(settings):
    return Blobs(settings.blob_url, f"{settings.namespace}/review").digests()


def test_nothing_is_kept_unless_review_is_on(lanes, settings, tmp_path):
    with client_of_own_service(settings) as client:
        assert traffic(client, YELLOW) == list(map(digest_of, YELLOW))
        assert (client.review(), client.groups(), client.suspects()) == ([], [], [])
        assert "EVERCLASS_REVIEW_SIZE" in everclass("review", "--url", client.url).stderr
    assert files_with(tmp_path, *YELLOW) == []


def test_the_unfamiliar_are_kept_first_beside_a_random_share(lanes, settings):
    many = shades("red", range(500, 700))
    with client_of_own_service(settings, review_size=21) as client:
        for images in (many[:100], YELLOW[:19], many[100:]):
            traffic(client, images)
        found = client.review()
    assert {each.id for each in found[:19]} == set(map(digest_of, YELLOW[:19]))
    assert [(each.label, each.sampled) for each in found[19:]] == [("red", True)] * 2
    assert stored_copies(settings) == {each.id for each in found}


def test_replicas_share_the_queue_and_its_bound_in_bytes(lanes, settings, index):
    limits = {"review_size": 100, "review_bytes": sum(map(len, YELLOW[:5]))}
    with (
        client_of_own_service(settings, **limits) as one,
        client_of_own_service(settings, **limits) as other,
    ):
        traffic(one, YELLOW[:10])
        traffic(other, YELLOW[10:])
        assert one.review() == other.review()
        assert 3 <= len(kept(one)) <= 5
        assert (
            sum(each.size for each in one.review()) == index.review.size() <= limits["review_bytes"]
        )


def test_kept_images_expire_with_their_bytes(lanes, settings):
    with client_of_own_service(settings, review_size=100, review_seconds=1.5) as client:
        traffic(client, YELLOW[:3])
        assert len(stored_copies(settings)) == 3
        eventually(lambda: not stored_copies(settings))
        assert client.review() == []


def test_a_flood_of_one_scene_leaves_only_a_few_images(client, monkeypatch):
    monkeypatch.undo()
    scene = np.array(Image.open(io.BytesIO(YELLOW[0])))
    frames = [
        encode(Image.fromarray(np.roll(scene, n, axis=n % 2) - np.uint8(n // 8))) for n in range(16)
    ]
    traffic(client, [*frames, swatch("purple")])
    assert len(set(frames)) > 10
    assert len(kept(client)) == observer.IMAGES_OF_A_SCENE + 1


def test_an_answer_neither_waits_for_keeping_nor_fails_with_it(client, monkeypatch):
    entered, release = threading.Event(), threading.Event()

    def stuck(*_):
        entered.set()
        release.wait()
        raise Unavailable("blob_store_unavailable", "It is away.")

    def dropped():
        text = httpx.get(f"{client.url}/metrics").text
        return float(text.partition('review_offers_total{fate="dropped"} ')[2].split("\n")[0] or 0)

    before = dropped()
    with monkeypatch.context() as patches:
        patches.setattr(Review, "keep", stuck)
        patches.setattr(observer, "_MAX_WAITING_BYTES", 3 * len(YELLOW[0]))
        client.classify(YELLOW[0])
        entered.wait()
        assert len(client.classify(*YELLOW[1:]).predictions) == 19
        release.set()
        client.context.observer.flush()
    assert (kept(client), dropped() - before) == ([], 20)
    assert traffic(client, YELLOW[:1]) == kept(client)


def test_a_new_class_is_grouped_taught_and_then_gone_from_the_queue(client, lanes, settings, index):
    client.remove_class("blue")
    grouper = Grouper(settings, index)
    traffic(client, RED)
    grouper.regroup()
    assert not any(each.likely_new for each in client.groups())
    blue = traffic(client, BLUE)
    assert httpx.get(f"{client.url}/v1/review/groups").json()["pending"]
    grouper.regroup()
    group = client.groups()[0]
    assert (set(group.images), group.likely_new) == (set(blue), True)
    assert group.nearest_label in ("red", "green")
    assert "everclass_largest_new_group 20" in httpx.get(f"{client.url}/metrics").text

    batch = client.label_images([*group.images[:15], "0" * 64], "Blue")
    assert (batch.classes, len(batch.skipped)) == ({"Blue": 15}, 1)
    assert set(kept(client)) & set(blue) == set(group.images[15:])
    lanes.quick()
    grouper.regroup()
    assert not any(each.likely_new for each in client.groups())
    assert (lanes.answers("blue"), client.log()[-2].action) == (["Blue"], "upload")
    traffic(client, BLUE)
    assert set(kept(client)).isdisjoint(group.images[:15])


def test_groups_follow_a_phase_that_changes_the_embeddings(client, lanes, settings, index, blobs):
    yellow = traffic(client, YELLOW)
    client.upload(photos("purple", range(8)) | photos("yellow", range(1)))
    lanes.quick()
    lanes.phase(top_onnx=blobs.put(blobs.get(lanes.start.top_onnx) + b"\x32\x01x"))  # a doc string
    client.remove_class("yellow")
    assert index.review.embeddings(index.live_version(), yellow) == {}
    Grouper(settings, index).regroup()
    assert set(client.groups()[0].images) == set(yellow)
    assert len(index.review.embeddings(index.live_version(), yellow)) == 20


def test_uploading_a_kept_file_takes_it_out_of_the_queue(client, lanes, settings, index):
    yellow = traffic(client, YELLOW)
    client.upload(photos("yellow", range(8)))
    lanes.quick()
    Grouper(settings, index).regroup()
    assert set(kept(client)) == stored_copies(settings) == set(yellow[8:])


def test_feedback_can_name_a_kept_image(client):
    (image,) = traffic(client, RED[:1])
    result = everclass("feedback", image, "red", "--url", client.url)
    assert "was right. Kept in batch 3" in result.stdout
    assert kept(client) == []
    with pytest.raises(EverclassError, match="not kept"):
        client.feedback_on_kept(image, "red")


def test_the_commands_teach_and_dismiss(client, settings, index):
    def run(*arguments):
        result = everclass("review", "--url", client.url, *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    red = traffic(client, [*RED[:2], *YELLOW])[:2]
    Grouper(settings, index).regroup()
    group = run("groups").splitlines()[2].split()[0]
    assert "20 images accepted" in run("label", "yellow", "--group", group)
    assert run("dismiss", *red) == "Images dismissed: 2.\n"
    assert (kept(client), stored_copies(settings)) == ([], set())


def test_only_the_managing_key_sees_kept_images(lanes, settings):
    keys = settings.__class__(api_key="manage", classify_key="classify")
    access = {"api_key": keys.api_key, "classify_key": keys.classify_key}
    with client_of_own_service(settings, review_size=10, **access) as own:
        with Client(own.url, api_key="classify") as till:
            (image,) = (each.id for each in till.classify(YELLOW[0]).predictions)
        own.context.observer.flush()
        for route in (
            "review",
            "review/groups",
            f"review/{image}/file",
            f"review/{image}/thumbnail",
        ):
            statuses = [
                httpx.get(
                    f"{own.url}/v1/{route}", headers={"Authorization": f"Bearer {key}"}
                ).status_code
                for key in ("classify", "manage")
            ]
            assert statuses == [403, 200]


def test_kept_images_enter_no_backup_and_can_be_erased(
    client, index, blobs, tmp_path, tmp_path_factory
):
    name, backup = b"a passer-by.png", tmp_path_factory.mktemp("backup")
    httpx.post(f"{client.url}/v1/classify", files={"files": (name.decode(), YELLOW[0])})
    client.context.observer.flush()
    folders = tmp_path, tmp_path.__class__(index.server_folder())
    assert all(files_with(each, YELLOW[0], name) for each in folders)
    back_up(blobs, str(backup), lambda *_: None)
    assert files_with(backup, YELLOW[0], name) == []
    client.delete_image(digest_of(YELLOW[0]), erase=True)
    assert [files_with(each, YELLOW[0], name) for each in folders] == [[], []]
    assert kept(client) == []


def test_bytes_that_a_crash_left_unlisted_are_deleted(client, settings, index):
    (listed,) = traffic(client, YELLOW[:1])
    stray = Blobs(settings.blob_url, f"{settings.namespace}/review").put(YELLOW[1])
    grouper = Grouper(settings, index)
    grouper.tidy()
    assert stored_copies(settings) == {listed, stray}  # it may be about to be listed
    grouper.tidy()
    assert stored_copies(settings) == {listed}
