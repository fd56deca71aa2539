"""Mistakes and their undoing, as a user of the API meets them."""

import httpx
import pytest

from everclass import EverclassError
from everclass_core.blobs.files import digest_of
from tests.support.jobs import besides_readiness
from tests.support.pictures import photos, swatch

TWENTY = range(100, 120)


def settle(lanes):
    for _ in range(2):
        lanes.quick()
        lanes.phase()


def answer(client, colour):
    client.model()  # so that the service has switched to it
    return client.classify(swatch(colour)).predictions[0].label


def request(client, method, route, **options):
    return httpx.request(method, f"{client.url}/v1/{route}", **options)


@pytest.mark.parametrize("withdraw_first", [True, False])
@pytest.mark.parametrize(("wrong", "right"), [("test", "train"), ("train", "test")])
def test_a_wrong_split_can_be_undone(client, lanes, wrong, right, withdraw_first):
    mistake = client.upload(photos("blue", TWENTY), split=wrong)
    settle(lanes)
    if withdraw_first:
        client.withdraw(mistake.id)
    client.upload(photos("blue", TWENTY), split=right)
    if not withdraw_first:
        client.withdraw(mistake.id)
    settle(lanes)
    roles = [each.held_out for each in client.images("blue")]
    if right == "train":
        assert (answer(client, "blue"), roles.count(None), roles.count("upload")) == ("blue", 17, 3)
    else:
        assert (lanes.labels(), roles) == (["red", "green"], ["test"] * 20)


def test_a_rename_makes_no_class_that_looks_like_another(client):
    with pytest.raises(EverclassError, match="already called 'green'"):
        client.rename_class("red", "gre\u200ben")


def test_a_small_test_upload_does_not_weaken_the_gate(client, lanes):
    lanes.learn(blue=100, yellow=100)
    lanes.upload("test", red=1, green=1, blue=1, yellow=1)
    swapped = lanes.upload(blue=("yellow", 400), yellow=("blue", 400))
    lanes.quick()
    assert client.job(swapped.job).quick.outcome == "rejected"
    assert answer(client, "blue") == "blue"


def test_withdrawing_a_batch_keeps_the_images_that_a_later_one_also_sent(client, lanes):
    first = client.upload(photos("blue", range(100, 110)))
    client.upload(photos("blue", range(100, 112)))
    settle(lanes)
    client.withdraw(first.id)
    settle(lanes)
    assert (client.find_class("blue").images, answer(client, "blue")) == (12, "blue")


def peppers_among_leeks(client):
    peppers = photos("blue", range(100, 104), "purple")
    client.upload(photos("blue", range(100, 104)) | peppers)
    return [digest_of(data) for data in peppers.values()]


@pytest.mark.parametrize("way_back", ["rollback", "promote"])
def test_an_earlier_version_comes_back_with_a_head_for_todays_images(client, lanes, way_back):
    client.upload(photos("purple", range(200, 201), "yellow"))
    peppers = peppers_among_leeks(client)
    earlier = lanes.quick().id
    assert answer(client, "purple") == "blue"
    lanes.upload(green=4)
    lanes.quick()
    for each in peppers:
        client.relabel_image(each, "purple")
    lanes.quick()
    client.rollback() if way_back == "rollback" else client.promote(earlier)
    lanes.quick()
    assert answer(client, "purple") == "purple"


def test_a_version_that_waited_in_a_pause_follows_the_edits_made_meanwhile(client, lanes):
    client.upload(photos("purple", range(200, 201), "yellow"))
    settle(lanes)
    client.pause()
    peppers = peppers_among_leeks(client)
    lanes.quick()
    waiting = client.jobs()[-1].quick.version
    for each in peppers:
        client.relabel_image(each, "purple")
    lanes.quick()
    client.promote(waiting)
    lanes.quick()
    assert (answer(client, "purple"), answer(client, "blue")) == ("purple", "blue")


def test_an_edit_during_a_pause_says_that_the_live_model_changes(client, lanes):
    client.pause()
    before, exemplar = client.model().version, client.images("red", exemplars=True)[0]
    effect = request(client, "DELETE", f"images/{exemplar.id}").json()["effect"]
    assert effect["refit"]
    assert "although promotion is paused" in effect["message"]
    assert (client.status().pending, lanes.quick().id) == ("refit", before + 1)


def test_promoting_a_waiting_version_does_not_bring_back_a_withdrawn_batch(client, lanes):
    client.pause()
    withdrawn = lanes.upload(blue=8)
    lanes.quick()
    kept = lanes.upload(yellow=8)
    lanes.quick()
    client.withdraw(withdrawn.id)
    assert client.promote(client.job(kept.job).quick.version).labels == ["red", "green", "yellow"]
    assert client.job(withdrawn.job).state == "cancelled"


@pytest.mark.parametrize("route", ["models/rollback", "models/2/promote"])
def test_a_switch_is_refused_if_an_upload_landed_after_its_preview(client, lanes, route):
    previewed = lanes.learn(blue=8).id
    preview = request(client, "POST", route, params={"dry_run": True}).json()
    assert (preview["lost_classes"], client.model().version) == (["blue"], previewed)
    lanes.learn(yellow=8)
    refusal = request(client, "POST", route, params={"expect": previewed})
    assert (refusal.status_code, refusal.json()["error"]["code"]) == (409, "live_changed")
    assert client.model().labels == ["red", "green", "blue", "yellow"]
    assert request(client, "POST", route, params={"expect": client.model().version}).is_success


def test_a_withdrawn_class_does_not_block_its_label(client, lanes):
    withdrawn = lanes.upload(blue=8)
    lanes.learn(navy=("purple", 8))
    client.withdraw(withdrawn.id)
    assert client.rename_class("navy", "blue").label == answer(client, "purple") == "blue"
    client.retry(withdrawn.job)
    settle(lanes)
    assert (answer(client, "purple"), answer(client, "blue")) == ("blue", "blue (3)")


def test_a_withdrawn_class_can_be_merged(client, lanes):
    client.withdraw(lanes.upload(rouge=("red", 8)).id)
    assert client.merge_class("rouge", "red").aliases == ["rouge"]


def test_test_photos_of_no_class_give_a_warning(client, lanes):
    batch = lanes.upload("test", red=2, gren=("green", 2))
    lanes.quick()
    assert ["'gren'" in each.message for each in besides_readiness(client.job(batch.job))] == [True]
    client.merge_class("gren", "green")
    lanes.quick()
    assert client.model().accuracy.all.n == 10
