"""Each class's readiness, and finding more of a class among the kept images."""

import pytest

from everclass import EverclassError
from everclass_core.blobs.files import digest_of
from everclass_serving.inference import observer
from everclass_training.learning.heads import few_photos
from tests.support.pictures import shades
from tests.support.processes import everclass
from tests.support.service import client_of_own_service

BLUE, RED = shades("blue", range(500, 520)), shades("red", range(500, 510))


@pytest.fixture
def asking(lanes, settings, monkeypatch):
    """Blue was taught from one photo, after its traffic had been kept."""
    monkeypatch.setattr(observer, "_SAME_SCENE", 1e-5)  # shades lie as close as frames of a scene
    monkeypatch.setattr(few_photos, "_SAME_SCENE", 0.05)
    with client_of_own_service(settings, review_size=100) as client:
        client.classify(*BLUE, *RED)
        client.context.observer.flush()
        lanes.upload(blue=1)
        lanes.quick()
        yield client


def offered(client, label, limit=100):
    return [each.id for each in client.candidates(label, limit).items]


def warned(client, job):
    return {each.code: each.labels for each in client.job(job).warnings}


def test_a_class_of_one_photo_is_unproven_everywhere(client, lanes):
    job = lanes.upload(blue=1).job
    assert client.find_class("blue").readiness.message == "the live version does not know it"
    lanes.learn_all()
    readiness = client.find_class("blue").readiness
    assert (readiness.state, readiness.message[:16]) == ("unproven", "1 distinct photo")
    assert [each.labels for each in client.job(job).warnings] == [["blue"]]
    status = client.status()
    assert (status.unproven_classes[-1], status.unscored_classes) == ("blue", ["blue"])
    assert "In no accuracy: 'blue'." in everclass("status", "--url", client.url).stdout
    assert "EVERCLASS_REVIEW_SIZE" in client.candidates("blue").message


def test_test_photos_prove_a_class_or_show_it_weak(client, lanes):
    lanes.learn(blue=1)
    job = lanes.upload("test", blue=10, green=("red", 10)).job
    lanes.quick()
    assert warned(client, job) == {"weak_class": ["green"]}
    assert client.find_class("blue").readiness.state == "ready"
    assert (client.status().weak_classes, client.status().unscored_classes) == (["green"], [])


def test_yeses_are_learned_until_the_class_is_ready(asking, lanes):
    assert set(offered(asking, "blue", 20)) == set(map(digest_of, BLUE))
    batch = asking.label_images(offered(asking, "blue", 20), "blue")
    assert (batch.accepted, batch.held_out, asking.candidates("blue").pending) == (20, 0, True)
    lanes.quick()
    page = asking.candidates("blue", 100)
    assert (page.pending, page.readiness.state, len(page.items)) == (False, "ready", len(RED))


@pytest.mark.parametrize(("confirmed", "held"), [(None, False), (False, True)])
def test_yeses_that_look_like_another_class_are_not_held(asking, lanes, confirmed, held):
    for _ in range(2):
        lanes.upload(blue=4)
    lanes.upload(red=8)
    lanes.quick()
    batch = asking.label_images(map(digest_of, RED), "blue", confirmed=confirmed)
    lanes.quick()
    assert asking.job(batch.job).held == held


def test_a_class_that_traffic_never_gets_is_not_ready(client, lanes, index):
    lanes.upload(blue=40)
    lanes.quick()
    index.traffic.count_answers({}, [lanes.id("blue")])
    for answers, state in ((199, "ready"), (1, "unproven")):
        index.traffic.count_answers({"total": answers}, [])
        assert client.find_class("blue").readiness.state == state
    assert "none of 200 answers" in client.find_class("blue").readiness.message


def test_embeddings_of_an_earlier_top_are_ranked_until_they_are_renewed(asking, index):
    live, ranked = index.live_version(), offered(asking, "blue")
    backwards = {id: at for at, id in enumerate(ranked)}
    points = index.review.embeddings(live, ranked)
    index.review.rescore(live.but(top_onnx="0" * 64), backwards, points)
    assert index.review.embeddings(live, ranked) == {}
    assert set(offered(asking, "blue", 20)) == set(map(digest_of, BLUE))


def test_a_no_holds_for_one_class_and_ends_with_the_image(asking, index):
    erased, dismissed, *rest = offered(asking, "blue")
    assert asking.reject_candidates("blue", [erased, "0" * 64]).rejected == 1
    everclass("review", "reject", "blue", dismissed, "--url", asking.url)
    assert rest[0] in everclass("review", "candidates", "blue", "--url", asking.url).stdout
    assert offered(asking, "blue") == rest
    assert erased in offered(asking, "red")
    asking.delete_image(erased, erase=True)
    asking.dismiss([dismissed])
    assert not index.review._redis.exists(index.review._rejections)
    with pytest.raises(EverclassError, match="99"):
        asking.candidates(99)
