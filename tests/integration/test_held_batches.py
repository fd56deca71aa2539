"""Batches whose labels the stored images contradict, on the colour model."""

import json

import pytest
from typer.testing import CliRunner

from everclass import EverclassError
from everclass.main import app
from everclass_core.index.actions import feedback, holding
from everclass_core.index.catalog.arrivals import Upload
from everclass_core.index.versions.retention import keep_only_exemplars
from everclass_core.maintenance.backup import back_up
from everclass_core.maintenance.restore import restore
from tests.support.jobs import besides_readiness
from tests.support.lanes import Lanes
from tests.support.pictures import photos, shades
from tests.support.state import colour_head

COLOURS = ["red", "green", "blue"]
SHIFTED = {"red": ("green", 10), "green": ("blue", 10), "blue": ("red", 10)}


@pytest.fixture
def lanes(settings, monkeypatch):
    monkeypatch.setattr("tests.support.lanes.EXEMPLARS", 12)
    lanes = Lanes(settings)
    lanes.learn(red=20, green=20, blue=20)
    return lanes


@pytest.fixture
def held(lanes):
    batch = lanes.upload(**SHIFTED)
    lanes.learn_all()
    return lanes.index.jobs[batch.job]


def pairs(job):
    return {(each.label, each.suggested, each.count) for each in job.disputes}


def test_shifted_labels_are_held_and_named(held, lanes, client):
    assert (held.state, held.held) == ("rejected", True)
    assert pairs(held) == {("red", "green", 10), ("green", "blue", 10), ("blue", "red", 10)}
    assert (len(lanes.index.versions), lanes.answers(*COLOURS)) == (2, COLOURS)
    assert client.held() == [client.wait(held.id)] == [held]
    assert "everclass_held_batches 1.0" in client._http.get(f"{client.url}/metrics").text
    told = lanes.index.notifications[len(lanes.index.notifications)].data
    assert told["held"]
    assert {each["suggested"] for each in told["disputes"]} == set(COLOURS)


def test_one_command_relabels_it(held, lanes, client):
    def run(*words):
        return CliRunner().invoke(
            app, ["held", *words, "--url", client.url], catch_exceptions=False
        )

    assert [each["id"] for each in json.loads(run("--json").stdout)["items"]] == [held.id]
    run("relabel", str(held.id))
    assert held.batch in lanes.learn_all().covers
    assert lanes.answers(*COLOURS) == COLOURS
    assert (client.job(held.id).state, client.held()) == ("succeeded", [])
    for each in held.disputes:
        assert set(each.images) <= {image.id for image in client.images(each.suggested)}
    with pytest.raises(EverclassError, match="not held"):
        client.relabel_held(held.id)


def test_confirmed_labels_are_learned_whatever_they_cost(lanes, client):
    job = lanes.upload(red=("green", 60), green=("red", 60)).job
    lanes.learn_all()
    client.confirm_held(job)
    lanes.quick()
    assert lanes.answers(*COLOURS) == ["green", "red", "blue"]


def test_a_retry_checks_it_again(held, lanes, client):
    client.retry(held.id)
    lanes.learn_all()
    assert [pairs(each) for each in client.held()] == [pairs(held)]


def test_honest_batches_beside_it_are_learned(lanes):
    batches = [lanes.upload(red=9), lanes.upload(**SHIFTED), lanes.upload(blue=9, yellow=9)]
    lanes.learn_all()
    states = [lanes.index.jobs[each.job].state for each in batches]
    assert states == ["succeeded", "rejected", "succeeded"]


def test_relabelling_leaves_a_labels_true_photos_alone(lanes, client):
    job = client.upload(photos("red", range(900, 908)) | photos("red", range(900, 912), "blue")).job
    lanes.learn_all()
    assert pairs(client.job(job)) == {("red", "blue", 12)}


@pytest.mark.parametrize("group", [1, 30])
def test_wrong_feedback_adds_up(lanes, group):
    for number, data in enumerate(shades("blue", range(500, 530 if group > 1 else 508))):
        upload = Upload(f"{number}.png", "red", lanes.blobs.put(data), len(data))
        feedback.gather(lanes.index, upload, group)
        if group == 1:
            lanes.quick()
    lanes.learn_all()
    assert lanes.index.jobs[len(lanes.index.jobs)].held
    assert len(lanes.index.live_version().covers) <= 4
    assert lanes.answers(*COLOURS) == COLOURS


@pytest.mark.parametrize("action", ["withdraw", "cancel"])
def test_setting_it_aside_ends_the_hold(held, client, action):
    getattr(client, action)(held.id)
    job = client.job(held.id)
    assert (job.state, job.disputes, client.held()) == ("cancelled", [], [])


def test_relabelling_follows_erasure_and_merging(held, lanes, client):
    erased = held.disputes[0].images[0]
    client.delete_image(erased, erase=True)
    client.merge_class("blue", "green")
    client.relabel_held(held.id)
    assert held.batch in lanes.learn_all().covers
    assert lanes.index.images[erased].class_by_batch == {}
    assert [each.images for each in client.classes()] in ([29, 60], [30, 59])


def test_no_photo_is_relabelled_into_a_removed_class(held, lanes, client):
    client.remove_class("blue")
    with pytest.raises(EverclassError, match="'blue' has been removed"):
        client.relabel_held(held.id)
    assert client.job(held.id) == held


def test_it_can_be_relabelled_after_retention_and_a_restore(held, lanes, settings, tmp_path):
    keep_only_exemplars(lanes.index)
    back_up(lanes.blobs, place := str(tmp_path / "backup"), lambda *_: None)
    changes = {"namespace": f"{settings.namespace}-2", "blob_url": str(tmp_path / "elsewhere")}
    restored = Lanes(settings.model_copy(update=changes))
    restore(restored.blobs, place, lambda *_: None)
    assert restored.index.held_jobs.all() == [held.id]
    holding.relabel(restored.index, held.id, "test")
    restored.learn_all()
    job = restored.index.jobs[held.id]
    assert (job.state, besides_readiness(job)) == ("succeeded", [])


def test_a_phase_that_ruins_one_class_is_rejected_on_its_exemplars(lanes):
    job, quick = lanes.upload(red=9).job, lanes.quick()
    rows = [lanes.index.classes[each].label for each in lanes.index.bases[quick.base].classes]
    blind = colour_head(lanes.blobs, [each.replace("blue", "yellow") for each in rows])
    assert lanes.phase(head=blind) == quick
    assert "'blue' has lost 100% of 15 photos" in lanes.index.jobs[job].error
