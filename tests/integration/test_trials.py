"""A version beside the live one: as a shadow, and as a canary."""

import random
import threading

import pytest
from typer.testing import CliRunner

from everclass import EverclassError
from everclass.main import app
from everclass_core.blobs.files import digest_of
from everclass_core.index.versions import retention
from tests.support.pictures import shades, swatch
from tests.support.processes import RedisServer, eventually
from tests.support.service import client_of_own_service, own_settings, publish_colours

RED, BLUE = swatch("red"), swatch("blue")


@pytest.fixture
def shop(lanes, settings):
    """Version 4 is live, and knows blue, which version 2 does not."""
    lanes.learn(blue=20)
    with client_of_own_service(settings, review_size=50) as client:
        yield client


def versions(client, count=1):
    return [client.classify(RED).model_version for _ in range(count)]


def after(client, compared):
    eventually(lambda: client.trial().compared == compared)
    return client.trial()


def test_a_shadow_delays_no_answer_and_shows_where_it_differs(shop, monkeypatch):
    runner, go_on = shop.context.classifier.trials, threading.Event()
    compare = runner.compare
    monkeypatch.setattr(runner, "compare", lambda *a, **k: go_on.wait(20) and compare(*a, **k))
    shop.start_trial(2)
    assert [*versions(shop, 3), shop.classify(BLUE).model_version] == [4] * 4
    assert shop.trial().compared == 0
    shop.context.observer.flush()
    go_on.set()
    found = after(shop, compared=4)
    assert (found.agreement, found.answered, found.live_version) == (0.75, 0, 4)
    assert [(each.live_label, each.count) for each in found.changes] == [("blue", 1)]
    assert [each.id for each in found.differences] == [digest_of(BLUE)]
    assert "75.0% of 4" in CliRunner().invoke(app, ["trial", "--url", shop.url]).stdout

    shop.delete_image(digest_of(BLUE), erase=True)
    assert (shop.trial().differences, shop.trial().state) == ([], "running")


def test_without_review_nothing_of_an_image_is_stored(client, lanes):
    lanes.learn(blue=20)
    client.start_trial(2)
    client.classify(BLUE)
    assert after(client, compared=1).differences == []
    redis = lanes.index.keyspace.redis
    hashes = redis.scan_iter(f"{client.context.name}:*", _type="hash")
    assert digest_of(BLUE) not in str([redis.hgetall(each) for each in hashes])


def test_a_canary_answers_its_share_in_every_process_until_it_is_stopped(shop, settings):
    assert shop.start_trial(2, 0.25).state == "running"
    random.seed(0)
    answered = versions(shop, 60).count(2)
    assert 5 <= answered <= 25
    assert after(shop, compared=60).answered == answered
    assert (shop.start_trial(2, 1).id, shop.trial().compared) == (1, 60)
    assert shop.classify(RED, version=4).model_version == 4
    assert shop.classify(BLUE, classes=["blue"]).model_version == 4  # the canary has no answer
    with client_of_own_service(settings) as other:
        eventually(lambda: versions(other) == [2])
        assert shop.stop_trial().state == "stopped"
        assert versions(shop) == [4]
        eventually(lambda: versions(other) == [4])
    changes = [(x.old.get("share"), x.new["share"]) for x in shop.log() if x.action == "trial"]
    assert changes == [(None, 0.25), (0.25, 1)]


@pytest.mark.parametrize("share", [0, 0.5])
def test_feedback_scores_both_and_ends_a_worse_canary(shop, blobs, share):
    shop.start_trial(2, share)
    *blue, last = shades("blue", range(900, 909))
    trained = blobs.get(next(each.id for each in shop.images("blue") if not each.held_out))
    shop.feedback(blue[0], "green", learn=False)
    for photo in [*blue, *blue, trained, trained]:
        shop.feedback(photo, "blue", learn=False)
    shop.feedback(RED, "red")
    found = shop.trial()
    assert (found.state, found.feedback.lost, found.feedback.verdict) == ("running", 8, "undecided")
    assert (found.feedback.live.value, found.feedback.trial.value) == (1, 1 / 9)

    shop.feedback(last, "blue", learn=False)
    assert versions(shop, 10) == [4] * 10
    found = shop.trial()
    assert (found.feedback.verdict, found.state) == ("worse", "worse" if share else "running")
    assert ("clearly worse" in shop.log()[-1].detail) == bool(share)


def test_a_canary_follows_edits_and_the_threshold(shop, lanes):
    shop.start_trial(2, 1)
    shop.rename_class("red", "cherry")
    shop.set_threshold(confidence=0.999999)
    lanes.quick()
    shop.context.catch_up()
    answer = shop.classify(RED)
    assert (answer.model_version, answer.predictions[0].label) == (2, "cherry")
    assert shop.context.classifier.trials._running.head.accept_from == 0.999999
    shop.remove_class("green")
    assert (shop.trial().state, versions(shop) == [2]) == ("outdated", False)


@pytest.mark.parametrize(
    ("change", "share", "state", "said"),
    [
        (lambda shop, _: shop.promote(2), 1, "promoted", "as version 2"),
        (lambda shop, _: shop.rollback(), 1, "promoted", "as version 2"),
        (lambda shop, lanes: lanes.learn(yellow=20), 1, "outdated", "does not know 'yellow'"),
        (lambda shop, lanes: lanes.learn(yellow=20), 0, "running", "shadow"),
        (lambda shop, lanes: lanes.learn(red=5), 1, "running", "100%"),
        (lambda shop, _: shop.set_threshold(0.9), 1, "outdated", "only be a shadow"),
    ],
)
def test_other_changes_end_a_trial_that_would_undo_them(shop, lanes, change, share, state, said):
    shop.start_trial(2, share)
    change(shop, lanes)
    found = shop.trial()
    assert (found.state, said in found.message) == (state, True)


def test_a_waiting_version_is_tried_until_it_goes_live_or_is_withdrawn(client, lanes):
    client.pause()
    for colour, ending, state in (("blue", 2, "outdated"), ("yellow", None, "promoted")):
        lanes.learn(**{colour: 20})
        client.start_trial(len(lanes.index.versions), 1)
        assert client.classify(swatch(colour)).predictions[0].label == colour
        if ending:
            client.withdraw(ending)
        else:
            client.resume()
            lanes.learn_all()
        assert client.trial().state == state


def test_its_version_is_not_retired_until_an_erasure_ends_the_trial(shop, index):
    shop.start_trial(1)
    retention.retire_versions(index, keep=1, max_bytes=0, size_of=lambda _: 1)
    assert index.transact(lambda tx: retention.retire(tx, [1], "test")) == []
    assert index.retired.all() == [3]
    trained = next(each.id for each in shop.images("red") if not each.held_out)
    assert 1 in shop.delete_image(trained, erase=True, retire=True).retired
    assert shop.trial().state == "outdated"


def test_while_redis_is_away_a_canary_rests_and_former_names_work(tmp_path):
    with RedisServer(tmp_path) as redis:
        settings = own_settings(redis, tmp_path)
        publish_colours(settings, ("red", "green"))
        publish_colours(settings, ("blue",))
        with client_of_own_service(settings) as shop:
            shop.rename_class("red", "cherry")
            shop.context.catch_up()
            shop.start_trial(1, 1)
            assert versions(shop) == [1]
            redis.kill()
            eventually(lambda: versions(shop) == [3])
            assert shop.classify(RED, classes=["red"]).predictions[0].label == "cherry"
            assert shop.classify(RED, version=1, classes=["cherry"]).predictions[0].label == "red"
            for question, status in (({"explain": True}, 503), ({"classes": ["pink"]}, 422)):
                with pytest.raises(EverclassError) as caught:
                    shop.classify(RED, **question)
                assert caught.value.status == status
            redis.start()
            eventually(lambda: versions(shop) == [1])


def test_what_cannot_be_tried_is_refused(shop, index):
    index.transact(lambda tx: retention.retire(tx, [1], "test"))
    for arguments, status in {
        (4,): 409,
        (1,): 409,
        (9,): 404,
        (2, 1.5): 422,
        (2, True): 422,
    }.items():
        with pytest.raises(EverclassError) as caught:
            shop.start_trial(*arguments)
        assert caught.value.status == status
    with pytest.raises(EverclassError, match="no trial"):
        shop.stop_trial()
