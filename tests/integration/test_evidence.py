"""Evaluating and comparing versions, and the warnings about single classes."""

import json

import pytest

from everclass import EverclassError
from everclass_serving.inference import observer
from tests.support.jobs import besides_readiness
from tests.support.pictures import photos, shades, swatch, write_files
from tests.support.processes import everclass
from tests.support.service import client_of_own_service
from tests.support.traces import files_with

MARKUP = "<script>alert(1)<"


@pytest.fixture
def worse(client, lanes):
    """Version 4 knows blue. Version 5, which waits, takes blue for a new class."""
    lanes.learn(blue=20)
    lanes.upload("test", red=10, green=10, blue=10)
    client.pause()
    batch = lanes.upload(navy=("blue", 4))
    lanes.quick()
    return batch


def test_a_folder_is_scored_and_not_stored(client, lanes, tmp_path, tmp_path_factory):
    client.rename_class("green", MARKUP)
    files = photos("RED", range(100, 108), "red") | photos("RED", range(100, 102), "green")
    files |= (
        photos("green", range(110, 115)) | photos("blue", range(3)) | {"RED/cut.png": b"\x89PNG"}
    )
    folder = write_files(tmp_path_factory.mktemp("folder"), files | photos("green", range(20, 22)))
    report = folder.parent / "report.html"
    result = everclass(
        "evaluate", folder, "--version", 2, "--report", report, "--json", "--url", client.url
    )
    found = json.loads(result.stdout)
    scores = found["scores"]
    assert (scores["accuracy"]["value"], scores["accuracy"]["n"]) == (15 / 17, 17)
    red, green = scores["classes"]
    assert (red["recall"]["value"], red["precision"]["value"], green["precision"]["value"]) == (
        0.8,
        1,
        7 / 9,
    )
    assert (round(red["recall"]["low"], 3), round(red["recall"]["high"], 3)) == (0.490, 0.943)
    assert scores["confusions"] == [{"label": "red", "taken_for": MARKUP, "count": 2}]
    assert (found["unknown_labels"], len(found["skipped"])) == ({"blue": 3}, 1)
    assert 1 <= found["trained_on"] <= 2
    assert MARKUP not in report.read_text()
    assert report.read_text().count('src="data:image/jpeg') == 2
    assert files_with(tmp_path, *list(files.values())[:-1]) == []
    assert len(client.batches()) == 1


def test_a_folder_with_no_known_class_is_refused(client):
    with pytest.raises(EverclassError, match="for want of such a class: 'blue'"):
        client.evaluate(photos("blue", range(3)))


def test_labels_are_read_as_for_an_upload(client):
    client.rename_class("red", "dark red")
    client.rename_class("green", "NA")
    table = "file,label\na.png,dark\N{NO-BREAK SPACE}red\nb.png,NA\n".encode()
    files = {"a.png": swatch("red"), "b.png": swatch("green"), "labels.csv": table}
    accuracy = client.evaluate(files, literal_labels=True).scores.accuracy
    assert (accuracy.value, accuracy.n) == (1, 2)


def test_a_comparison_names_the_class_that_fell_and_its_images(client, worse):
    found = client.compare(5)
    difference = found.against
    assert (found.source, difference.other.version, found.scores.accuracy.n) == ("test", 4, 30)
    assert difference.lost == len(difference.lost_images) >= 3
    assert [(each.label, each.other_recall.value) for each in difference.classes] == [("blue", 1)]
    assert {(i.label, i.answer, i.other_answer) for i in difference.lost_images} == {
        ("blue", "navy", "blue")
    }
    assert difference.p_value == pytest.approx(2 * 0.5**difference.lost)
    assert client.compare(4, 5).against.gained == difference.lost
    assert (
        f"lost {difference.lost} images" in everclass("compare", 5, 4, "--url", client.url).stdout
    )
    folder = client.evaluate(photos("blue", range(300, 320)), 5, against=4)
    assert folder.against.lost == 20 - round(20 * folder.scores.accuracy.value) > 0


def test_the_job_names_the_class_that_fell(client, worse):
    warnings = {each.code: each for each in client.job(worse.job).warnings}
    assert warnings["class_fell"].labels == ["blue"]
    assert "'blue' from 100%" in warnings["class_fell"].message


def test_the_job_names_a_class_that_is_never_predicted(client, lanes):
    batch = client.upload(
        photos("both", range(100, 102), "red") | photos("both", range(100, 102), "green")
    )
    lanes.quick()
    assert [(w.code, w.labels) for w in besides_readiness(client.job(batch.job))] == [
        ("never_predicted", ["both"])
    ]


def test_versions_are_compared_on_kept_traffic(worse, settings, monkeypatch):
    monkeypatch.setattr(observer, "_SAME_SCENE", 1e-5)
    with client_of_own_service(settings, review_size=50) as client:
        client.classify(*shades("blue", range(400, 430)), *shades("red", range(400, 403)))
        client.context.observer.flush()
        traffic = client.compare(5).traffic
        assert traffic.rate.n == traffic.kept == len(client.review())
    assert [(each.label, each.taken_for) for each in traffic.changes] == [("blue", "navy")]
    assert traffic.rate.value == len(traffic.images) / traffic.kept
