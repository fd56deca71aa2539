"""The real images, used as the manual's Compose page describes."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest import mock

import pytest

from everclass import Client
from everclass_core.blobs.files import Blobs
from tests.support.compose import KEY, Cluster
from tests.support.containers import HOST_USER, Containers, built_images
from tests.support.pictures import training_digits, unseen_digits
from tests.support.processes import eventually

pytestmark = [pytest.mark.images, pytest.mark.timeout(3600)]

PHOTOS = unseen_digits("zero", "one", "two")


@pytest.fixture(scope="module")
def images():
    """In a storage of their own, unless CONTAINERS_STORAGE_CONF names one that keeps the layers."""
    with pytest.MonkeyPatch.context() as patch, TemporaryDirectory(dir="/var/tmp") as folder:
        patch.setenv("BUILDAH_ISOLATION", "chroot")
        if "CONTAINERS_STORAGE_CONF" not in os.environ:
            config = Path(folder, "storage.conf")
            config.write_text(
                f'[storage]\ngraphroot = "{folder}/graph"\nrunroot = "{folder}/run"\n'
            )
            patch.setenv("CONTAINERS_STORAGE_CONF", str(config))
            patch.setenv("STORAGE_DRIVER", os.environ.get("STORAGE_DRIVER", "overlay"))
        with built_images():
            yield


@pytest.fixture(scope="module")
def run(images, tmp_path_factory):
    backups = tmp_path_factory.mktemp("backups")
    os.chown(backups, HOST_USER, HOST_USER)
    theirs = {"S3_KEY_ID": "elsewhere", "S3_SECRET": "another-secret"}
    with Cluster(tmp_path_factory.mktemp("elsewhere"), **theirs) as elsewhere:
        elsewhere.start_storage()
        with mock.patch.dict(os.environ, elsewhere.variables("worker")):
            Blobs("s3://offsite", "other").put(b"SeaweedFS makes a bucket at the first write.")
        bucket = {f"BACKUP_{name}": value for name, value in elsewhere.variables("tools").items()}
        folder = tmp_path_factory.mktemp("compose")
        with (
            Containers(folder, BACKUP_FOLDER=backups, **bucket) as compose,
            Client(compose.url, api_key=KEY) as client,
        ):
            compose.start_storage()
            compose.up()
            for labels in (("zero", "one"), ("two",)):
                job = client.wait(client.upload(training_digits(*labels)).job)
                assert job.state == "succeeded", job.error
            yield SimpleNamespace(compose=compose, client=client, backups=backups)


def knowledge(client):
    """Its classes and live version, and the labels that this version gives."""

    def answered_by_the_live_version():
        answer = client.classify(*PHOTOS.values())
        return answer.model_version == version and answer

    version = client.model().version
    answer = eventually(answered_by_the_live_version)
    return client.classes(), version, [each.label for each in answer.predictions]


def succeeded(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_images_learn_a_class_and_classify_as_their_own_user(run):
    _, _, labels = knowledge(run.client)
    right = [label == name.split("/")[0] for name, label in zip(PHOTOS, labels, strict=True)]
    assert sum(right) > 0.8 * len(right)
    for service in ("service", "worker"):
        assert succeeded(run.compose.execute(service, "id", "-un")) == "everclass\n"
    assert "No module" in run.compose.execute("service", "python", "-c", "import torch").stderr


def test_a_lost_redis_is_restored_from_the_store(run):
    before = knowledge(run.client)
    run.compose.down()
    run.compose.lose("redis")
    run.compose.await_storage()
    assert succeeded(run.compose.tools("restore")).startswith("Restored 2 batches")
    run.compose.up()
    assert knowledge(run.client) == before


@pytest.mark.parametrize("place", ["/backups/everclass", "s3://offsite/everclass"])
def test_a_backup_outlives_every_volume(run, place):
    compose, before = run.compose, knowledge(run.client)
    backed_up = succeeded(compose.tools("backup", place))
    assert backed_up.startswith("Backed up 2 batches")
    assert {path.stat().st_uid for path in run.backups.rglob("*")} <= {HOST_USER}

    compose.down()
    assert not compose.is_healthy("service")
    for name in ("redis", "s3"):
        compose.lose(name)
    compose.await_storage()
    restored = succeeded(compose.tools("restore", place))
    assert restored.startswith("Restored 2 batches")
    compose.up()
    assert knowledge(run.client) == before
