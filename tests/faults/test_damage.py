"""Each kind of stored file is damaged, and then deleted, under a real `up`."""

import shutil
from contextlib import contextmanager, suppress

import pytest

from everclass import Client, EverclassError
from everclass.local.supervisor import state_of
from everclass_core.index.transactions.index import Index
from everclass_core.index.versions.retention import kept_bases, model_blobs
from everclass_core.settings import Settings
from everclass_training.worker.publishing.embeddings import Embedder
from tests.support.in_process import client_of_folder
from tests.support.pictures import swatch
from tests.support.processes import Up, eventually, everclass
from tests.support.tiny import colour_files, tiny_data

pytestmark = [pytest.mark.faults, pytest.mark.timeout(900)]


@pytest.fixture
def data(tmp_path):
    return tiny_data(tmp_path)


def garble(path):
    content = bytearray(path.read_bytes())
    middle = len(content) // 2
    content[middle : middle + 64] = b"\xff" * 64
    path.write_bytes(content)


def delete(path):
    path.unlink()


harms = pytest.mark.parametrize("harm", [garble, delete])


@contextmanager
def index_of(data):
    with state_of(Settings(), data) as settings:
        yield Index(settings)


def blob(data, digest):
    return next(data.glob(f"blobs/**/{digest}"))


def answers(client):
    with suppress(EverclassError):
        return client.classify(swatch("red")).predictions[0].label == "red"


def is_whole(data):
    return everclass("check", "--data", data).returncode == 0


@harms
def test_all_that_is_derived_is_made_again_unasked(data, tmp_path, harm):
    with state_of(Settings(work_dir=data / "work"), data) as settings:
        index = Index(settings)
        base, images = index.working_base(index.live_version()), index.class_images(1).all()
        Embedder(settings, index).embed(base, images, "", lambda *_: None, lambda: None)
        bases = kept_bases(index)
        weights = {each for one in bases for each in (one.trunk_weights, one.learner_weights)}
        derived, shards = model_blobs(index) - weights, index.shards.of(base)
    cached = list(data.glob("work/*/cache/**/*.npy"))
    assert cached
    for path in (*(blob(data, each) for each in derived | shards), *cached):
        harm(path)
    found = everclass("check", "--data", data)
    assert (found.returncode, {each[:12] in found.stdout for each in derived}) == (1, {True})

    assert everclass("backup", tmp_path / "backup", "--data", data).returncode == 0
    if harm is delete:
        data = tmp_path / "restored"
        assert everclass("restore", tmp_path / "backup", "--data", data).returncode == 0
    with Up(data) as up, Client(up.url) as client:
        eventually(lambda: answers(client), seconds=300)
        assert client.wait(client.upload(colour_files("purple", range(8))).job).state == "succeeded"
        assert all(
            client.breakdown(each.version).classes for each in client.models() if not each.retired
        )
        assert is_whole(data)


@harms
def test_what_cannot_be_derived_is_named_and_each_advice_works(data, tmp_path, harm):
    before, after = tmp_path / "before", tmp_path / "after"
    assert everclass("backup", before, "--data", data).returncode == 0
    with Up(data) as up, Client(up.url) as client, index_of(data) as index:
        image = client.images("red")[0]
        photo, base = blob(data, image.id).read_bytes(), index.working_base(index.live_version())
        lost = [blob(data, each) for each in (image.id, base.learner_weights)]
        for path in lost:
            harm(path)
        saved = everclass("backup", after, "--data", data)
        assert (saved.returncode, image.name in saved.stderr) == (1, True)
        assert "--repair --from" in saved.stderr
        assert everclass("check", "--repair", "--from", before, "--data", data).returncode == 0

        for path in lost:
            harm(path)
        repaired = everclass("check", "--repair", "--data", data)
        assert repaired.returncode == 1
        assert "upload it again" in repaired.stdout
        assert "everclass rebuild" in repaired.stdout
        assert client.wait(client.rebuild().id).state == "succeeded"
        assert everclass("check", "--repair", "--data", data).returncode == 0
        assert client.upload({image.name: photo}).accepted == 1
        assert answers(client)
    restored = everclass("restore", after, "--data", tmp_path / "restored")
    assert ("Restored 3 batches" in restored.stdout, image.name in restored.stderr) == (True, True)


@harms
def test_redis_files_come_back_from_a_backup(data, tmp_path, harm):
    assert everclass("backup", tmp_path / "backup", "--data", data).returncode == 0
    harm(next(data.glob("redis/**/*.base.rdb")))
    refused = everclass("check", "--data", data)
    assert (refused.returncode, "redis" in refused.stderr) == (1, True)
    shutil.rmtree(data / "redis")
    assert "everclass restore" in everclass("check", "--data", data).stderr
    assert everclass("restore", tmp_path / "backup", "--data", data).returncode == 0
    assert is_whole(data)


def test_lost_weights_of_the_trunk_are_named_and_a_rebuild_recovers(data):
    with client_of_folder(data) as client:
        index = client.context.index
        blob(data, index.working_base(index.live_version()).trunk_weights).unlink()
        job = client.wait(client.upload(colour_files("purple", range(8))).job)
        assert "trunk's weights file" in job.error
        assert "everclass rebuild" in job.error
        assert "everclass rebuild" in everclass("check", "--data", data).stdout
        assert answers(client)
        assert client.wait(client.rebuild().id).state == "succeeded"
        assert client.classify(swatch("purple")).predictions[0].label == "purple"
        assert client.wait(client.upload(colour_files("yellow", range(8))).job).full
