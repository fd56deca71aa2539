"""Who sent feedback, and what the classify key may do with a kept image."""

import asyncio

import pytest
from pydantic import SecretStr

from everclass import Client
from everclass_serving.routes import feedback
from tests.support.pictures import shades
from tests.support.service import client_of_own_service


@pytest.fixture
def manager(lanes, settings):
    keys = {"api_key": SecretStr("manage"), "classify_key": SecretStr("classify")}
    with (
        client_of_own_service(settings, review_size=10, **keys) as own,
        Client(own.url, api_key="manage") as manager,
    ):
        manager.context = own.context
        yield manager


@pytest.fixture
def till(manager):
    with Client(manager.url, api_key="classify") as till:
        yield till


def test_the_log_names_each_sender_of_a_group_once_for_each_label(manager, till):
    first, second, third, fourth = shades("red", range(100, 104))
    till.feedback(first, "red")
    till.feedback(second, "RED")
    till.feedback(third, "green")
    manager.feedback(fourth, "red")
    entries = [each for each in manager.log() if each.action == "feedback"]
    assert [("classify key" in each.actor, each.detail) for each in entries] == [
        (True, "Batch 2, as 'red'"),
        (True, "Batch 2, as 'green'"),
        (False, "Batch 2, as 'red'"),
    ]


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
