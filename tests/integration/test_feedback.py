"""What feedback and spot checks score, who sent them, and what the classify key may do."""

import asyncio
from datetime import timedelta

import pytest
from pydantic import SecretStr

from everclass import Client, EverclassError
from everclass_core.blobs.files import digest_of
from everclass_core.index.stores import traffic
from everclass_core.index.transactions.dump import dump
from everclass_core.maintenance.collector import collect
from everclass_core.records.record import utc_now
from everclass_serving.routes import feedback
from tests.support.pictures import shades
from tests.support.service import client_of_own_service


@pytest.fixture
def manager(lanes, settings):
    keys = {"api_key": SecretStr("manage"), "classify_key": SecretStr("classify")}
    with (
        client_of_own_service(settings, review_size=200, **keys) as own,
        Client(own.url, api_key="manage") as manager,
    ):
        manager.context = own.context
        yield manager


@pytest.fixture
def till(manager):
    with Client(manager.url, api_key="classify") as till:
        yield till


def test_the_log_names_the_sender_of_each_feedback_with_the_answer_and_the_label(manager, till):
    first, second, third, fourth = shades("red", range(100, 104))
    till.feedback(first, "red")
    till.feedback(second, "RED")
    till.feedback(third, "green")
    manager.feedback(fourth, "green", learn=False)
    entries = [each for each in manager.log() if each.action == "feedback"]
    assert [("classify key" in each.actor, each.image, each.new["label"]) for each in entries] == [
        (True, digest_of(first), "red"),
        (True, digest_of(second), "red"),
        (True, digest_of(third), "green"),
        (False, None, "green"),
    ]
    assert {each.old["label"] for each in entries} == {"red"}


def test_the_classify_key_neither_reads_a_kept_images_name_nor_deletes_it(manager, till, tmp_path):
    photo = tmp_path / "a customer.png"
    photo.write_bytes(shades("yellow", [1])[0])
    image = manager.classify(photo).predictions[0].id
    manager.context.observer.flush()
    scored = till.feedback_on_kept(image, "red", learn=False)
    assert "customer" not in scored.model_dump_json()
    assert [each.id for each in manager.review()] == [image]

    taught = till.feedback_on_kept(image, "red")
    assert "customer" not in taught.model_dump_json()
    assert manager.review() == []
    assert "a customer.png" in [each.name.split("/")[-1] for each in manager.images("red")]


def test_an_image_erased_while_its_feedback_is_read_stays_erased(manager, blobs, monkeypatch):
    (data,) = shades("red", [100])
    digest, read_images = blobs.put(data), feedback.read_images

    async def read_and_erase(*arguments):
        images = await read_images(*arguments)
        await asyncio.to_thread(manager.delete_image, digest, erase=True)
        return images

    monkeypatch.setattr(feedback, "read_images", read_and_erase)
    answer = manager.feedback(data, "red")
    assert (answer.batch, blobs.find(digest)) == (None, None)
    assert "erased" in answer.not_stored
    assert blobs.index.traffic.feedback_on(digest) is None


def counted(client, version):
    found = client.model(version).feedback.all
    return found and (found.value, found.n)


def test_an_unknown_answer_is_not_right(client):
    (blue,) = shades("blue", [1])
    nearest = client.classify(blue).predictions[0]
    assert nearest.unknown
    assert not client.feedback(blue, nearest.label, learn=False).correct
    assert counted(client, 2) == (0, 1)


@pytest.mark.parametrize("is_kept", [True, False])
def test_feedback_scores_the_version_that_answered(manager, lanes, is_kept):
    (blue,) = shades("blue", [900])
    if is_kept:
        manager.classify(blue)
        manager.context.observer.flush()
    live = lanes.learn(blue=20).id
    manager.context.switcher.catch_up()
    found = manager.feedback(blue, "blue", version=None if is_kept else 2)
    assert (found.model_version, found.correct, found.prediction.unknown) == (2, False, True)
    assert manager.feedback(blue, "blue").model_version == 2
    assert (counted(manager, 2), counted(manager, live)) == ((0, 1), None)
    with pytest.raises(EverclassError, match="no version 99"):
        manager.feedback(blue, "blue", version=99)


def test_a_second_feedback_corrects_the_first_but_no_upload(manager, till):
    (red,), (uploaded,) = shades("red", [100]), shades("red", [0])
    batch = till.feedback(red, "green").batch
    assert counted(manager, 2) == (0, 1)
    assert till.feedback(red, "red").batch == batch
    assert counted(manager, 2) == (1, 1)
    assert digest_of(red) in [each.id for each in manager.images("red")]
    assert "conflict" in till.feedback(uploaded, "green").not_stored


def test_feedback_on_a_training_photo_is_not_counted(client, blobs):
    learned = next(each for each in client.images("red") if not each.held_out)
    assert client.feedback(blobs.get(learned.id), "red").correct
    assert counted(client, 2) is None


def test_spot_checks_give_accuracy_in_production(manager, lanes):
    def drawn(colour):
        return [each for each in shades(colour, range(900, 1100)) if digest_of(each) < "0c"][:2]

    lanes.learn(blue=20)
    manager.context.switcher.catch_up()
    red, blue, (other,) = drawn("red"), drawn("blue"), shades("green", [900])
    manager.classify(*red, *blue, other)
    manager.context.observer.flush()
    assert {each.id for each in manager.spot_checks().images} == {*map(digest_of, red + blue)}
    with pytest.raises(EverclassError, match="not drawn"):
        manager.spot_check(digest_of(other), "green")
    manager.feedback(other, "red")
    for image, label in zip([*red, *blue], ["red", "red", "blue", "red"], strict=True):
        manager.spot_check(digest_of(image), label)
    found = manager.spot_checks()
    assert (found.old.value, found.old.n, found.new.value, found.new.n) == (2 / 3, 3, 1, 1)
    assert (found.all.low, found.all.high) == pytest.approx((0.3006, 0.9544), abs=1e-4)
    assert (found.unchecked, found.images) == (["green"], [])

    manager.feedback(blue[1], "blue")
    lanes.learn(yellow=20)
    found = manager.spot_checks()
    assert (found.old.value, found.old.n, found.new) == (1, 4, None)


@pytest.mark.parametrize("is_written", [True, False])
def test_feedback_scores_a_kept_photos_latest_answer(manager, lanes, is_written):
    (blue,) = shades("blue", [900])
    manager.classify(blue)
    manager.context.observer.flush()
    assert manager.feedback(blue, "red", learn=False).model_version == 2
    live = lanes.learn(blue=20).id
    manager.context.switcher.catch_up()
    manager.classify(blue)
    if is_written:
        manager.context.observer.flush()
        assert [(each.model_version, each.label) for each in manager.review()] == [(live, "blue")]
    found = manager.feedback(blue, "blue", learn=False)
    assert (found.model_version, found.correct) == (live, True)
    assert (counted(manager, 2), counted(manager, live)) == (None, (1, 1))


def test_a_photos_record_goes_with_an_erasure_and_with_age(client, settings, blobs, monkeypatch):
    index, (erased, old) = client.context.index, shades("red", [900, 901])
    client.feedback(erased, "red", learn=False)
    client.feedback(old, "red", learn=False)
    client.delete_image(digest_of(erased), erase=True)
    assert digest_of(erased) not in str(dump(index)["feedback"])
    collect(settings, index, blobs)
    assert index.traffic.feedback_on(digest_of(old))
    monkeypatch.setattr(traffic, "utc_now", lambda: utc_now() + timedelta(days=31))
    collect(settings, index, blobs)
    assert ("feedback" in dump(index), counted(client, 2)) == (False, (1, 1))
