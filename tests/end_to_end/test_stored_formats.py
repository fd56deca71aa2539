"""What a release stored must open whole in every later one, and go on learning.

`stored/make.py` and `make_two.py` say what the releases' archives hold. `format-1.tar.gz` is an
older backup: it learned red and green, then blue, which was renamed `navy`, and a batch of yellow
was withdrawn.
"""

import json
import tarfile
from pathlib import Path

import pytest

from everclass import Client
from tests.support.in_process import client_of_folder
from tests.support.pictures import photos, swatch
from tests.support.processes import Up, everclass
from tests.support.tiny import tiny_data

A_CENTURY = 100 * 365 * 24 * 3600
SETTINGS = {
    "precision": "int8",
    "review_size": 10,
    "review_seconds": A_CENTURY,
    "feedback_wait_seconds": A_CENTURY,
}


def unpacked(name, folder):
    with tarfile.open(Path(__file__).with_name("stored") / f"{name}.tar.xz") as archive:
        archive.extractall(folder / "stored", filter="data")
    return folder / "stored"


@pytest.fixture(params=["939b562", "5b4dda4"])
def stored(request, tmp_path):
    return unpacked(request.param, tmp_path)


def with_fields_of(old, new):
    """Leaves out of `new` the fields that records have gained."""
    if isinstance(old, dict):
        return {name: with_fields_of(value, new[name]) for name, value in old.items()}
    if isinstance(old, list):
        return [with_fields_of(*pair) for pair in zip(old, new, strict=True)]
    return new


def listing(client, name):
    if name == "images":
        records = [image for each in client.classes() for image in client.images(each.id)]
    else:
        records = [client.threshold()] if name == "threshold" else getattr(client, name)()
    return [each.model_dump(mode="json") for each in records]


def answers(client, *colours):
    return [each.label for each in client.classify(*map(swatch, colours)).predictions]


def check_opens_whole_and_learns(client, listings):
    for name, records in listings.items():
        assert with_fields_of(records, listing(client, name)) == records, name
    assert answers(client, "red", "green", "blue") == ["red", "green", "navy"]
    if any(model.get("variants") for model in listings["models"]):  # its promise rules int8 out
        assert "promise of precision" in client.status().precision_reason

    client.resume()
    assert client.wait(listings["jobs"][-1]["id"]).state == "succeeded"
    job = client.wait(client.upload(photos("yellow", range(60, 68))).job)
    assert job.full.outcome == "promoted"
    assert answers(client, "red", "blue", "purple", "yellow") == ["red", "navy", "purple", "yellow"]
    if "threshold" in listings:  # 939b562 had neither of these
        assert client.threshold().precision == 0.9
        assert client.find_class("navy").metadata == {"price": 2.5, "name": "紺"}
    assert sorted(client.promote(1).labels) == ["green", "navy", "red"]


def test_a_data_folder_opens_whole_and_goes_on_learning(stored):
    with Up(stored / "data", **SETTINGS) as up, Client(up.url) as client:
        check_opens_whole_and_learns(client, json.loads((stored / "listings.json").read_text()))
        assert everclass("check", "--data", stored / "data").returncode == 0


def test_a_backup_opens_whole_and_goes_on_learning(stored, tmp_path):
    listings = json.loads((stored / "listings.json").read_text())
    listings.pop("review", None)  # no backup holds the queue, or variants, which a worker makes
    for model in listings["models"]:
        model["variants"] = []
    assert everclass("restore", stored / "backup", "--data", tmp_path / "data").returncode == 0
    with client_of_folder(tmp_path / "data", **SETTINGS) as client:
        check_opens_whole_and_learns(client, listings)


def test_two_namespaces_open_as_two_classifiers_and_one_backup_restores_both(tmp_path):
    stored = unpacked("5b4dda4-two", tmp_path)
    listings = json.loads((stored / "listings.json").read_text())

    def check_whole(url):
        for name, prefix in {"everclass": "", "leaves": "/classifiers/leaves"}.items():
            with Client(url + prefix) as client:
                for kind, records in listings[name].items():
                    assert with_fields_of(records, listing(client, kind)) == records, kind
                colours = [each["label"] for each in listings[name]["classes"]]
                assert answers(client, *colours) == colours

    with Up(stored / "data", precision="float32") as up, Client(up.url) as client:
        check_whole(up.url)
        assert everclass("backup", tmp_path / "both", "--data", stored / "data").returncode == 0
        leaves = client.classifier("leaves")
        assert leaves.wait(leaves.upload(photos("yellow", range(8))).job).full.outcome == "promoted"
    assert everclass("restore", tmp_path / "both", "--data", tmp_path / "new").returncode == 0
    with client_of_folder(tmp_path / "new") as client:
        check_whole(client.url)


def test_format_1_opens_whole_and_goes_on_learning(tmp_path):
    with client_of_folder(tiny_data(tmp_path)) as client:
        assert answers(client, "red", "green", "blue") == ["red", "green", "navy"]
        sizes = [(each.label, each.images) for each in client.classes()]
        assert sizes == [("red", 8), ("green", 8), ("navy", 8)]
        assert [each.state for each in client.batches()] == ["active", "active", "aside"]
        assert [each.state for each in client.jobs()] == ["succeeded"] * 3
        assert [each.action for each in client.log()][-2:] == ["rename", "withdraw"]
        assert (len(client.models()), client.model().accuracy.all.n) == (7, 3)
        assert len(client.breakdown().classes) == 3

        assert client.wait(client.upload(photos("purple", range(8))).job).full.outcome == "promoted"
        assert answers(client, "red", "blue", "purple") == ["red", "navy", "purple"]
        assert client.promote(1).labels == ["red", "green"]
