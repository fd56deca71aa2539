"""`classes=`, `box=`, `version=`, `explain=`, `embedding=` and `also=`."""

import base64
import csv
import json

import httpx
import numpy as np
import pytest
from PIL import Image
from pydantic import SecretStr
from typer.testing import CliRunner

from everclass import Client, EverclassError
from everclass.main import app
from everclass_core.blobs.files import digest_of
from everclass_core.blobs.shard_files import unpack_shard
from everclass_core.classifiers.registry import Classifiers
from tests.support.lanes import Lanes
from tests.support.pictures import COLOURS, encode, swatch
from tests.support.service import client_of_own_service, own_settings, publish_colours
from tests.support.state import IDENTITY

RED, GREEN, BLUE = map(swatch, ("red", "green", "blue"))
LEFT, RIGHT = (0, 0, 16, 16), (16, 0, 32, 16)


def shelf(left, right):
    photo = Image.new("RGB", (32, 16), COLOURS[left])
    photo.paste(COLOURS[right], RIGHT)
    return encode(photo)


def refusal(call, *arguments, **options):
    with pytest.raises(EverclassError) as caught:
        call(*arguments, **options)
    return caught.value.status, caught.value.code


def labels(answer):
    return [each.label for each in answer.predictions]


@pytest.fixture(scope="module")
def shop(redis_server, tmp_path_factory):
    """Versions 1 and 2 know red and green, and 3 and 4 blue too. `leaves` knows others."""
    settings = own_settings(redis_server, tmp_path_factory.mktemp("shop"))
    lanes, classifiers = Lanes(settings), Classifiers(settings)
    lanes.learn(red=20, green=20)
    lanes.learn(blue=20)
    name = f"leaves-{settings.namespace[:8]}"
    publish_colours(classifiers.settings_of(classifiers.create(name)), ("yellow", "purple"))
    with (
        client_of_own_service(settings, api_key=SecretStr("owner"), review_size=50) as own,
        Client(own.url, api_key="owner") as shop,
    ):
        shop.context, shop.leaves = own.context, name
        yield shop


def post(shop, query="", **options):
    headers = {"Authorization": "Bearer owner"}
    return httpx.post(f"{shop.url}/v1/classify?{query}", headers=headers, **options)


def test_an_answer_has_only_what_was_asked_for(shop):
    answer = post(shop, content=RED).json()
    assert answer.keys() == {"model_version", "predictions"}
    assert not answer["predictions"][0].keys() & {"box", "similar", "embedding"}


def test_an_assortment_changes_nothing_inside_and_accepts_nothing_outside(shop):
    inside, outside = shop.classify(RED, BLUE, classes=["RED", "green"]).predictions
    plain = shop.classify(RED).predictions[0]
    assert inside == plain.but(top=[each for each in plain.top if each.label != "blue"])
    assert inside.accepted
    assert (outside.unknown, outside.accepted) == (True, False)
    assert outside.top == shop.classify(BLUE).predictions[0].top[1:]


def test_an_assortment_comes_in_the_url_a_form_or_json(shop):
    in_json = {"image": base64.b64encode(RED).decode(), "classes": ["green", "blue"]}
    for response in (
        post(shop, "classes=green&classes=blue", content=RED),
        post(shop, files={"files": RED}, data={"classes": ["green", "blue"]}),
        post(shop, files={"files": RED, "classes": b"\xef\xbb\xbfgreen\r\nblue\r\n"}),
        post(shop, json=in_json),
    ):
        assert {x["label"] for x in response.json()["predictions"][0]["top"]} == {"green", "blue"}
    assert post(shop, json=in_json | {"classes": []}).status_code == 422
    assert refusal(shop.classify, RED, classes=[]) == (422, "bad_request")


def test_former_names_and_classes_yet_to_be_learned_may_be_named(client, lanes):
    lanes.learn(blue=20)
    client.rename_class("red", "cherry")
    client.merge_class("blue", "green")
    lanes.upload(yellow=1)
    assert labels(client.classify(RED, classes=["red", "yellow"])) == ["cherry"]
    assert labels(client.classify(BLUE, classes=["green"], version=4)) == ["blue"]
    assert labels(client.classify(RED, BLUE, classes=["red", "blue"])) == ["cherry", "green"]


@pytest.mark.parametrize(
    ("query", "status", "said"),
    [
        ("classes=red&classes=rde", 422, "No class is called 'rde'"),
        ("classes=", 422, "No class is called ''"),
        ("classes=blue&version=2", 422, "Version 2 has learned none"),
        ("box=0,0,17,16", 422, "16x16 when upright"),
        ("box=4,0,4,16", 422, "left < right"),
        ("box=-1,0,4,4", 422, "from 0 up"),
        ("box=0.1,0.1,0.5,0.5", 422, "whole pixels"),
        ("&".join(["box=0,0,4,4"] * 101), 413, "at most 100 boxes"),
        ("box=0,0,20000,20000&box=0,0,4,4", 413, "come to over"),
        ("version=99", 404, "no version 99"),
        ("version=x", 422, "version:"),
        ("also=nobody", 404, "also='nobody'"),
        ("clases=red", 422, "did you mean `classes`"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_a_bad_question_is_told_what_is_wrong(shop, query, status, said):
    response = post(shop, query, content=RED)
    assert (response.status_code, said in response.json()["error"]["message"]) == (status, True)


def test_each_image_gets_each_box_and_no_region_is_kept(shop):
    photos = shelf("red", "blue"), shelf("green", "red")
    answer = shop.classify(*photos, boxes=[RIGHT, LEFT])
    assert labels(answer) == ["blue", "red", "red", "green"]
    assert [each.box for each in answer.predictions] == [RIGHT, LEFT] * 2
    shop.context.observer.flush()
    assert not {each.id for each in shop.review()} & {*map(digest_of, photos)}
    assert refusal(shop.classify, *[RED] * 11, boxes=[LEFT] * 100) == (413, "too_large")


def test_feedback_on_a_region_learns_only_that_region(client, blobs):
    photo = shelf("red", "green")
    found = client.feedback(photo, "green", box=RIGHT)
    assert (found.correct, found.batch, blobs.find(digest_of(photo))) == (True, 2, None)
    assert labels(client.classify(blobs.get(found.prediction.id))) == ["green"]
    assert refusal(client.feedback, photo, "red", box=(0, 0, 33, 16)) == (422, "bad_box")


def test_any_kept_version_answers_and_says_what_its_embedding_compares_with(shop):
    old, new = (shop.classify(BLUE, version=each, embedding=True) for each in (2, None))
    assert (old.model_version, old.predictions[0].unknown, labels(new)) == (2, True, ["blue"])
    direction = COLOURS["blue"] / np.linalg.norm(COLOURS["blue"])
    assert new.predictions[0].embedding == pytest.approx(direction, abs=1e-3)
    assert old.embedding_space == shop.model(2).embedding_space != ""


def test_similar_images_are_the_nearest_that_are_still_in_use(client, lanes, blobs):
    def similar(data):
        return client.classify(data, explain=True).predictions[0].similar

    lanes.learn(blue=20)
    client.context.catch_up()
    erased, deleted, moved, *_ = first = similar(RED)
    assert [each.label for each in first] == ["red"] * 5
    assert sorted(first, key=lambda each: -each.similarity) == first
    assert similar(blobs.get(moved.id))[0].id == moved.id
    assert similar(BLUE)[0].label == "blue"

    client.delete_image(erased.id, erase=True)
    client.delete_image(deleted.id)
    client.relabel_image(moved.id, "green")
    client.withdraw(2)
    assert (len(similar(RED)), similar(RED)[0].id, similar(RED)[0].label) == (5, moved.id, "green")
    assert "blue" not in {each.label for each in similar(BLUE)}


def test_an_image_that_the_last_phase_did_not_embed_is_found_too(client, lanes, index, blobs):
    top = blobs.put(IDENTITY + b"\x32\x01a")  # another file, by its `doc_string`
    lanes.upload(blue=20)
    lanes.quick()
    base = index.bases[lanes.phase(top_onnx=top).base]
    client.context.catch_up()
    embedded = {id for each in index.shards.of(base) for id in unpack_shard(blobs.get(each))}
    image = next(x.id for x in client.images("red") if x.id not in embedded and not x.held_out)
    first, *others = client.classify(blobs.get(image), explain=True).predictions[0].similar
    assert (first.id, first.similarity, len(others)) == (image, pytest.approx(1), 4)


def test_also_gives_whole_answers_from_one_pass_of_the_trunk(shop, monkeypatch):
    photo, question = shelf("red", "purple"), {"boxes": [LEFT, RIGHT], "embedding": True}
    with Client(f"{shop.url}/classifiers/{shop.leaves}", api_key="owner") as leaves:
        alone = leaves.classify(photo, **question)
    trunk, passes = shop.context.switcher.model.trunk, []
    run = type(trunk).__call__
    monkeypatch.setattr(
        type(trunk), "__call__", lambda g, x, **k: passes.extend([g] * len(x)) or run(g, x, **k)
    )
    answer = shop.classify(photo, classes=["red"], version=2, also=[shop.leaves], **question)
    assert (answer.also, labels(alone)[1]) == ({shop.leaves: alone}, "purple")
    assert passes.count(trunk) == 2


def test_a_key_asks_only_what_its_role_and_its_classifiers_allow(shop):
    def key(name, role, *classifiers):
        made = shop.create_key(name, role, classifiers=[shop.context.name, *classifiers])
        return Client(shop.url, api_key=made.key)

    with key("till", "feedback") as till, key("viewer", "read", shop.leaves) as viewer:
        assert till.classify(RED, version=2, embedding=True).model_version == 2
        assert refusal(till.classify, RED, explain=True) == (403, "classify_only")
        for other in (shop.leaves, "nobody"):
            assert refusal(till.classify, RED, also=[other]) == (403, "other_classifier")
        answer = viewer.classify(RED, explain=True, also=[shop.leaves])
    assert answer.predictions[0].similar
    assert answer.also[shop.leaves].predictions[0].similar == []


def test_the_command_asks_it_all(shop, tmp_path):
    def run(*options):
        arguments = ["classify", str(tmp_path / "shelf.png"), "--url", shop.url, *options]
        result = CliRunner().invoke(app, arguments, env={"EVERCLASS_API_KEY": "owner"})
        assert result.exit_code == 0, result.exception
        return result.stdout

    (tmp_path / "shelf.png").write_bytes(shelf("red", "purple"))
    (tmp_path / "stock.txt").write_text("red\ngreen\n")
    asked = ["--box", "0,0,16,16", "--box", "16,0,32,16", "--also", shop.leaves, "--explain"]
    asked += ["--classes-file", str(tmp_path / "stock.txt")]
    assert "16,0,32,16" in run(*asked)
    answer = json.loads(run(*asked, "--embedding", "--json"))
    assert answer["also"][shop.leaves]["predictions"][1]["label"] == "purple"
    run(*asked, "--csv", str(tmp_path / "out.csv"))
    rows = [*csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())]
    assert [each["classifier"] for each in rows] == ["", "", shop.leaves, shop.leaves]
    assert (rows[0]["label"], rows[0]["box"], rows[1]["accepted"]) == ("red", "0,0,16,16", "false")
