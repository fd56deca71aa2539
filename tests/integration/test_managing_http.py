"""Edits, feedback and export, through a real service and its client and commands."""

import io
import json

import httpx
import numpy as np
import onnxruntime
import pytest
from PIL import Image

from everclass import Client, EverclassError
from everclass_core.index.actions.feedback import close_overdue
from everclass_core.records.versions import VersionClass
from tests.support.lanes import EXEMPLARS
from tests.support.pictures import encode, shades, swatch, write_files
from tests.support.processes import everclass
from tests.support.service import client_of_own_service


@pytest.fixture
def client(lanes, settings):
    lanes.learn(blue=20)
    with (
        client_of_own_service(settings, feedback_group=3) as own,
        Client(own.url, actor="öps") as client,
    ):
        yield client


def test_feedback_scores_the_live_version_and_is_learned_in_groups(client, lanes, index):
    red, blue = shades("red", range(900, 905)), shades("blue", [900])
    assert client.feedback(blue[0], "BLUE", learn=False).batch is None
    wrong = client.feedback(red[0], "green", learn=False)
    assert (wrong.correct, wrong.prediction.label) == (False, "red")
    with pytest.raises(EverclassError, match="No class is called"):
        client.feedback(red[0], "pink")
    assert (len(client.classes()), len(client.batches())) == (3, 2)

    assert [client.feedback(image, "red").batch for image in red[:2]] == [3, 3]
    assert "duplicate" in client.feedback(red[0], "red").not_stored
    scores = client.model().feedback
    assert [(each.value, each.n) for _, each in scores] == [(1, 3), (1, 2), (1, 1)]
    assert (
        'everclass_feedback_accuracy{classes="old"} 1.0' in httpx.get(f"{client.url}/metrics").text
    )
    assert (lanes.quick().id, client.job(3).state) == (4, "waiting")

    assert [client.feedback(image, "red").batch for image in red[2:4]] == [3, 4]
    lanes.quick()
    assert (lanes.phase().covers, len(lanes.requests[-1].images)) == ([1, 2, 3], 3)
    close_overdue(index, 3600)
    assert client.job(4).state == "waiting"
    close_overdue(index, 0)
    assert lanes.quick().covers == [1, 2, 3, 4]


def test_classes_images_and_batches_are_edited_from_the_command_line(client, lanes, tmp_path):
    def run(*arguments):
        result = everclass(*arguments, "--url", client.url)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def answer(colour):
        return client.classify(swatch(colour)).predictions[0].label

    assert "Classes lost: blue." in run("rollback", "--dry-run")
    assert answer("blue") == "blue"
    renamed = everclass("classes", "--url", client.url, "--json", "rename", "blue", "7")
    assert (json.loads(renamed.stdout)["aliases"], answer("blue")) == (["blue"], "7")

    kept = json.loads(run("images", "list", "7", "--exemplars", "--json"))["items"]
    assert [each["exemplar"] for each in kept] == [True] * EXEMPLARS
    run("images", "relabel", kept[0]["id"], "red")
    run("images", "delete", kept[1]["id"])
    assert [len(client.images(label)) for label in ("red", "7")] == [21, 18]
    run("classes", "merge", "7", "green")
    assert answer("blue") == "green"
    assert "fewer than two" in everclass("classes", "remove", "red", "--url", client.url).stderr

    run("withdraw", 2)
    assert [each.images for each in client.classes()] == [20, 20]
    assert "Paused" in run("pause")
    assert client.status().paused
    assert not client.resume().paused
    photo = write_files(tmp_path, {"a.png": swatch("red")}) / "a.png"
    assert "was right" in run("feedback", photo, "red", "--no-learn")
    assert "'7' into 'green'" in run("log")
    assert (client.log()[-2].actor, client.log()[-2].action) == ("öps (127.0.0.1)", "resume")


def test_the_exported_file_answers_as_the_service_does(client, lanes, tmp_path):
    lanes.learn(yellow=20, purple=20)
    client.remove_class("red")
    images = [
        *map(swatch, ("green", "blue", "yellow", "purple")),
        encode(Image.new("RGB", (16, 16))),
    ]
    pixels = np.stack([Image.open(io.BytesIO(image)) for image in images])
    for edit in (
        lambda: client.rename_class("green", "grün"),
        lambda: client.merge_class("blue", "purple"),
    ):
        edit()
        labels = client.export(tmp_path / "model.onnx").labels
        session = onnxruntime.InferenceSession(
            tmp_path / "model.onnx", providers=["CPUExecutionProvider"]
        )
        probabilities, best, unknown = session.run(
            ["probabilities", "label", "unknown"], {"image": pixels}
        )
        served = client.classify(*images).predictions
        assert json.loads(session.get_modelmeta().custom_metadata_map["labels"]) == labels
        assert best.tolist() == [each.label for each in served]
        assert unknown.tolist() == [each.unknown for each in served] == [False] * 4 + [True]
        confidences = [{guess.label: guess.confidence for guess in each.top} for each in served]
        expected = [[each[label] for label in labels] for each in confidences]
        np.testing.assert_allclose(probabilities, expected, atol=1e-4)


def test_a_page_of_versions_ends_early_when_they_name_many_classes(client, index):
    live = index.live_version()
    many = [VersionClass(id=n, label=f"class {n}", step=1) for n in range(10_000)]

    def add_large_versions(tx):
        tx.versions.put({n: live.but(id=n, classes=many) for n in range(5, 9)})
        tx.evaluations.put(dict.fromkeys(range(5, 9), index.evaluations[live.id]))

    def page(**params):
        found = httpx.get(f"{client.url}/v1/models", params=params).json()
        return [each["version"] for each in found["items"]], found["next"]

    index.transact(add_large_versions)
    assert page() == ([1, 2, 3, 4, 5, 6, 7], "8")
    assert page(order="newest") == ([8, 7, 6], "5")
    assert page(order="newest", cursor=5) == ([5, 4, 3, 2, 1], None)
    assert page(order="newest", cursor=99, limit=1) == ([8], "7")
    assert page(cursor=99) == ([], None)
    listed = [(each.version, len(each.labels), each.live) for each in client.models()]
    assert listed[3:] == [(4, 3, True), *((n, 10_000, False) for n in range(5, 9))]


def test_images_are_paged_and_shown_and_mistakes_are_broken_down(client, lanes):
    route = f"{client.url}/v1/classes/{lanes.id('red')}/images"
    first = httpx.get(route, params={"limit": 15}).json()
    rest = httpx.get(route, params={"cursor": first["next"]}).json()
    ids = [each["id"] for each in first["items"] + rest["items"]]
    assert (len(set(ids)), rest["next"]) == (20, None)
    thumbnail = httpx.get(f"{client.url}/v1/images/{ids[0]}/thumbnail").content
    assert Image.open(io.BytesIO(thumbnail)).getpixel((5, 5))[0] > 150
    newest = httpx.get(f"{client.url}/v1/models?order=newest&limit=3").json()
    assert ([each["version"] for each in newest["items"]], newest["next"]) == ([4, 3, 2], "1")
    assert newest["items"] == [httpx.get(f"{client.url}/v1/models/{n}").json() for n in (4, 3, 2)]

    lanes.upload(split="test", red=("green", 3))
    lanes.quick()
    details = client.breakdown()
    assert (details.classes[0].label, details.classes[0].accuracy.value) == ("red", 0)
    assert [(each.label, each.taken_for, each.count) for each in details.confusions] == [
        ("red", "green", 3)
    ]
