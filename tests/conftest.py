import fcntl
import functools
import gc
import os
import shutil
import sys
import uuid
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx._transports.default as httpx_transport
import pytest

from everclass_core.blobs.store import Store
from everclass_core.index.transactions.index import Index
from everclass_core.process.telemetry import disable_telemetry
from everclass_core.settings import GIB, Settings
from tests.support.pictures import training_digits
from tests.support.processes import RedisServer

disable_telemetry()
for name in [name for name in os.environ if name.startswith(("EVERCLASS_", "AWS_"))]:
    del os.environ[name]  # a developer's own instance must stay out of reach
os.environ["EVERCLASS_DEVICE"] = "cpu"
os.environ["EVERCLASS_SERVICE_PROCESSES"] = "1"  # on a machine of any size
gc.set_threshold(50_000)  # at Python's 700, the collector keeps searching torch's modules
os.fsync = lambda _descriptor: None  # only a power cut would show the difference
# Each HTTP client would read all certificate authorities again.
httpx_transport.create_ssl_context = functools.cache(httpx_transport.create_ssl_context)


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    in_memory = os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > GIB
    parent = "/dev/shm" if in_memory else tmp_path_factory.getbasetemp()  # it syncs each write
    with TemporaryDirectory(dir=parent) as folder, RedisServer(Path(folder)) as server:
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
    store = Store(settings)
    store.verify()  # stamps it while it is empty, since made-up images never reach it
    return store


@pytest.fixture(scope="session")
def _shared(tmp_path_factory):
    """A folder that all of pytest's processes see, for this run only."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def _export_once(_shared):
    if "everclass_training.worker.child.export" in sys.modules:  # few runs need torch
        from tests.support.exports import export_once

        export_once(_shared)


@pytest.fixture(scope="session")
def _learned_once(tmp_path_factory, _shared):
    """Made by whichever of pytest's processes asks first."""
    with (_shared / "learned.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (_shared / "learned").exists():
            from tests.support.in_process import client_of_folder  # few runs need the worker

            data = tmp_path_factory.mktemp("learning")
            with client_of_folder(data, recipe="small") as client:
                job = client.wait(client.upload(training_digits("zero", "one", "two")).job)
            assert job.state == "succeeded", job.error
            data.rename(_shared / "learned")
    return _shared / "learned"


@pytest.fixture
def data(_learned_once, tmp_path):
    """A data folder whose version 2 has learned three digits with `small`."""
    return shutil.copytree(_learned_once, tmp_path / "data")
