import os
import uuid

import pytest

from everclass_core.blobs import Blobs
from everclass_core.index.store import Index
from everclass_core.settings import Settings
from everclass_core.telemetry import disable_telemetry
from tests.support.processes import RedisServer

disable_telemetry()
for name in [name for name in os.environ if name.startswith(("EVERCLASS_", "AWS_"))]:
    del os.environ[name]  # a developer's own instance must stay out of reach
os.environ["EVERCLASS_DEVICE"] = "cpu"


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
