import os
import shutil
import uuid

import pytest

from everclass import Client
from everclass_core.blobs import Blobs
from everclass_core.index.storage.index import Index
from everclass_core.settings import Settings
from everclass_core.telemetry import disable_telemetry
from tests.support.pictures import training_digits
from tests.support.processes import RedisServer, Up

disable_telemetry()
for name in [name for name in os.environ if name.startswith(("EVERCLASS_", "AWS_"))]:
    del os.environ[name]  # a developer's own instance must stay out of reach
os.environ["EVERCLASS_DEVICE"] = "cpu"
os.environ["EVERCLASS_SERVICE_PROCESSES"] = "1"  # on a machine of any size


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def settings(redis_server, tmp_path):
    return Settings(
        redis_url=redis_server.url,
        namespace=uuid.uuid4().hex,
        blob_url=str(tmp_path / "blobs"),
        work_dir=tmp_path / "work",
    )


@pytest.fixture
def index(settings):
    return Index(settings)


@pytest.fixture
def blobs(settings):
    return Blobs.of(settings)


@pytest.fixture(scope="session")
def _learned_once(tmp_path_factory):
    data = tmp_path_factory.mktemp("learned")
    with Up(data, "--recipe", "small") as up, Client(up.url) as client:
        job = client.wait(client.upload(training_digits("zero", "one", "two")).job)
    assert job.state == "succeeded", job.error
    return data


@pytest.fixture
def data(_learned_once, tmp_path):
    """A data folder whose version 2 has learned three digits with `small`."""
    return shutil.copytree(_learned_once, tmp_path / "data")
