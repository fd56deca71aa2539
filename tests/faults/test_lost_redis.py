"""The documented command, after a data folder has lost Redis's files."""

import shutil

import pytest

from everclass import Client
from tests.support.answers import same_answers
from tests.support.pictures import COLOURS, photos, swatch
from tests.support.processes import Up, environment, everclass
from tests.support.tiny import tiny_data

pytestmark = pytest.mark.faults


def what_it_knows(client):
    return client.classes(), client.batches(), client.log()


def test_the_store_alone_brings_back_every_namespace_and_the_same_answers(tmp_path):
    data = tiny_data(tmp_path)
    assert everclass("backup", tmp_path / "one", "--data", data).returncode == 0
    second = environment(namespace="second")
    assert everclass("restore", tmp_path / "one", "--data", data, env=second).returncode == 0
    with Up(data, precision="float32") as up, Client(up.url) as client:
        assert client.wait(client.upload(photos("purple", range(8))).job).state == "succeeded"
        before, answers = what_it_knows(client), client.classify(*map(swatch, COLOURS))
    shutil.rmtree(data / "redis")

    refused = everclass("up", "--data", data, "--port", up.port)
    assert (refused.returncode, "`everclass restore`" in refused.stderr) == (1, True)
    said = everclass("restore", "--data", data).stdout.splitlines()
    assert [line.split()[:2] for line in said] == [["Restored", "4"], ["Restored", "3"]]
    with Up(data, precision="float32") as up, Client(up.url) as client:
        assert what_it_knows(client) == before
        assert same_answers(client.classify(*map(swatch, COLOURS)), answers)

    assert everclass("backup", tmp_path / "both", "--data", data).returncode == 0
    assert everclass("restore", tmp_path / "both", "--data", tmp_path / "new").returncode == 0
    for env in (None, second):
        assert everclass("check", "--data", tmp_path / "new", env=env).returncode == 0
