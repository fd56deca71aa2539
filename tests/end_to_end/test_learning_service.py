"""The main job, with real digits."""

import io
import json

import httpx
import numpy as np
import onnxruntime
from PIL import Image

from everclass import Client
from everclass_core.inference.engine import CPU
from tests.support.answers import same_answers
from tests.support.in_process import client_of_folder
from tests.support.pictures import digits, training_digits, unseen_digits, write_files, zipped
from tests.support.processes import Up, environment, eventually, everclass
from tests.support.traffic import constant_traffic, labels_by_version


def accuracy(client, *labels):
    files = unseen_digits(*labels)
    predictions = client.classify(*files.values()).predictions
    right = [
        name.startswith(f"{each.label}/") for name, each in zip(files, predictions, strict=True)
    ]
    return sum(right) / len(right)


def test_no_request_fails_across_a_promotion_and_a_rollback(data):
    image = next(iter(unseen_digits("zero").values()))
    with Up(data) as up, Client(up.url) as client:
        with constant_traffic(up.url, image, clients=1, pause=0.1) as answers:
            eventually(lambda: answers)
            httpx.post(f"{up.url}/v1/batches", content=zipped(training_digits("three", "four")))
            eventually(lambda: answers[-1]["model_version"] == 4, seconds=240)
            assert accuracy(client, "zero", "one", "two") > 0.7
            assert accuracy(client, "three", "four") > 0.6  # about 0.7, of 60 images
            assert client.rollback().version == 2
            eventually(lambda: answers[-1]["model_version"] == 2)
        _, first, quick, second = client.models()
        assert [batch.state for batch in client.batches()] == ["active", "aside"]
    assert second.labels == ["zero", "one", "two", "three", "four"]
    assert labels_by_version(answers) == {
        2: {frozenset(first.labels)},
        3: {frozenset(quick.labels)},
        4: {frozenset(second.labels)},
    }
    assert [(each.n, each.source) for _, each in second.accuracy] == [
        (15, "upload"),
        (9, "upload"),
        (6, "upload"),
    ]


def test_test_images_then_more_images_then_a_class_of_one_image(data, tmp_path):
    known = ("zero", "one", "two")
    photos = write_files(tmp_path / "test", unseen_digits(*known))
    seven = write_files(tmp_path, {"7.png": digits()["seven"].train["seven/0.png"]}) / "7.png"
    with client_of_folder(data) as client:
        env = environment(url=client.url)
        scored = everclass("upload", photos, "--split", "test", "--wait", env=env)
        assert f"{accuracy(client, *known):.1%} of 45 (test)" in scored.stdout
        metrics = httpx.get(f"{client.url}/metrics").text
        assert f'everclass_accuracy{{classes="all"}} {accuracy(client, *known)}' in metrics

        job = client.wait(client.upload(training_digits("one", part=slice(20, 30))).job)
        more = client.model()
        assert (job.state, more.version, more.accuracy.old) == ("succeeded", 4, None)

        taught = everclass("upload", seven, "--label", "7", "--wait", env=env)
        assert (taught.returncode, taught.stdout.splitlines()[-1]) == (0, "In no accuracy: '7'.")
        answer = json.loads(everclass("classify", seven, "--json", env=env).stdout)
        assert (answer["model_version"], answer["predictions"][0]["label"]) == (6, "7")
        assert accuracy(client, *known) > 0.7

        for command, expected in {
            "status": "Version 6 is live with 4 classes",
            "jobs": "succeeded",
            "batches": "active",
            "classes": "zero",
            "models": "of 45 (test)",
            "rollback": "Version 4 is live",
        }.items():
            assert expected in everclass(command, env=env).stdout


def test_a_batch_that_takes_over_known_classes_is_held(data, tmp_path):
    known = ("zero", "one", "two")
    photos = unseen_digits(*known)
    with client_of_folder(data) as client:
        client.wait(client.upload(photos, split="test").job)
        # The same pictures under wrong labels; a trailing byte makes them other files.
        shifted = dict(zip(known, ("one", "two", "zero"), strict=True))
        wrong = {
            f"{shifted[name.split('/')[0]]}/{copy}-{number}.png": image + bytes(copy + 1)
            for number, (name, image) in enumerate(photos.items())
            for copy in range(2)
        }
        result = everclass(
            "upload", write_files(tmp_path / "wrong", wrong), "--wait", "--url", client.url
        )
        assert (result.returncode, "is held" in result.stderr) == (1, True)
        assert (client.model().version, client.batches()[-1].state) == (2, "aside")
        assert [each.id for each in client.held()] == [client.jobs()[-1].id]
        assert accuracy(client, *known) > 0.7


def test_edits_then_a_phase_then_a_rebuild_on_another_backbone(data, tmp_path):
    (tmp_path / "other.toml").write_text(
        'extends = "frozen"\n[backbone]\nname = "resnet18.a1_in1k"\nimage_size = 64\n'
    )
    with client_of_folder(data) as client:
        client.remove_class("zero")
        assert client.wait(client.upload(training_digits("three")).job).state == "succeeded"
        assert (client.model().labels, client.model().kind) == (["one", "two", "three"], "full")
        assert accuracy(client, "one", "two", "three") > 0.7

        assert everclass("export", tmp_path / "model.onnx", "--url", client.url).returncode == 0
        photos = list(unseen_digits("one", "two", "three").values())
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx", providers=[CPU])
        pixels = np.stack([Image.open(io.BytesIO(photo)).convert("RGB") for photo in photos])
        (exported,) = session.run(["probabilities"], {"image": pixels})
        served = [each.confidence for each in client.classify(*photos).predictions]
        np.testing.assert_allclose(exported.max(axis=1), served, atol=0.03)

        result = everclass(
            "rebuild", "--recipe", tmp_path / "other.toml", "--wait", "--url", client.url
        )
        assert result.returncode == 0, result.stderr
        job = client.wait(client.upload(training_digits("four")).job)
        assert (job.state, job.quick.outcome, job.full) == ("succeeded", "promoted", None)
        assert accuracy(client, "one", "two", "three", "four") > 0.6  # about 0.7, of 60 images


def test_a_restored_backup_gives_the_same_answers_and_learns_the_next_batch(data, tmp_path):
    photos, backup, fresh = (
        unseen_digits("zero", "one").values(),
        tmp_path / "b",
        tmp_path / "fresh",
    )
    with client_of_folder(data) as client:
        before = client.classify(*photos)
        assert "Backed up 1 batches" in everclass("backup", backup, "--data", data).stdout
    assert "instance has batches" in everclass("restore", backup, "--data", data).stderr
    assert everclass("restore", backup, "--data", fresh).returncode == 0
    with client_of_folder(fresh) as client:
        assert same_answers(client.classify(*photos), before)
        assert client.wait(client.upload(training_digits("three")).job).full.outcome == "promoted"
        assert accuracy(client, "zero", "one", "two", "three") > 0.7


def test_the_demo_needs_no_data_and_leaves_the_users_classifier_alone(tmp_path, redis_server):
    given = {"redis_url": redis_server.url, "namespace": "shop", "review_size": 500}
    with Up(tmp_path, "--recipe", "small", **given) as up, Client(up.url) as client:
        assert up.find("redis.sock") is None
        result = everclass("demo", "--steps", 1, "--json", "--url", up.url)
        assert (client.status().live_version, client.batches()) == (None, [])
        assert [each.name for each in client.classifiers()] == ["shop", "demo"]
    told = json.loads(result.stdout)
    first, second, third = told["steps"]
    assert [len(each["labels"]) for each in (first, second, third)] == [4, 8, 9]
    assert told["discovery"]["rank"] <= 3
    assert min(second["accuracy"][classes]["value"] for classes in ("old", "new")) > 0.8
    assert told["one_photo"]["right"] > told["one_photo"]["tried"] / 2
    assert told["one_photo"]["readiness"] != "ready"
    assert "training..." in result.stderr
