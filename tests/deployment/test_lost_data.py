"""Losing Redis, and erasing an image, on Compose's own Redis and S3 store."""

import httpx
import psutil
import pytest
from redis import Redis

from everclass import Client
from everclass_core.blobs.files import digest_of
from everclass_core.blobs.index_copy import save_copy
from everclass_core.maintenance.erasure import erase
from everclass_core.settings import Settings
from tests.support.answers import same_answers
from tests.support.compose import KEY, Cluster
from tests.support.lanes import Lanes
from tests.support.pictures import COLOURS, swatch
from tests.support.processes import eventually, everclass
from tests.support.traces import files_with

pytestmark = pytest.mark.deployment


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    with Cluster(tmp_path) as cluster:
        cluster.start_storage()
        for name, value in cluster.environment("worker").items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("EVERCLASS_WORK_DIR", str(tmp_path / "work"))
        yield cluster


def what_it_knows(cluster, name):
    url = cluster.start_replica(name)
    eventually(lambda: httpx.get(f"{url}/readyz").is_success)
    with Client(url, api_key=KEY) as client:
        known = client.classify(*map(swatch, COLOURS)), client.classes(), client.log()
    cluster.kill(name)
    return known


def test_the_bucket_alone_brings_back_the_same_answers(cluster):
    lanes = Lanes(settings := Settings())
    lanes.learn(red=8, green=8, blue=8)
    save_copy(lanes.blobs)
    answers, *records = what_it_knows(cluster, "before")

    Redis.from_url(settings.redis_url.get_secret_value()).flushall()
    assert everclass("restore").stdout.startswith("Restored 1 batches")
    answers_after, *records_after = what_it_knows(cluster, "after")
    assert records_after == records
    assert same_answers(answers_after, answers)


def test_an_erased_image_leaves_the_stores_volumes_at_their_next_compaction(cluster, tmp_path):
    lanes = Lanes(settings := Settings())
    lanes.learn(red=60, green=60)  # so that it is a small part of any volume
    photo = lanes.blobs.get(lanes.index.class_images(1).all()[0])
    assert files_with(tmp_path / "s3", photo)

    erased = erase(settings, lanes.index, lanes.blobs, digest_of(photo), "test")
    assert "bytes" not in erased.erased
    assert "bucket" in [each.kind for each in erased.remains]

    commands = (each.cmdline() for each in psutil.Process().children())
    (master,) = (w.partition("=")[2] for c in commands for w in c if w.startswith("-master.port="))

    def compacted():
        httpx.get(f"http://127.0.0.1:{master}/vol/vacuum", timeout=60)  # as its own timer does
        return not files_with(tmp_path / "s3", photo)

    eventually(compacted, seconds=200)
