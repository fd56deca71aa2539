"""A service whose work folder is on a disk that really is full."""

import subprocess
from contextlib import suppress

import httpx
import psutil
import pytest

from tests.support.pictures import swatch
from tests.support.processes import eventually, service_process
from tests.support.service import publish_colours

pytestmark = pytest.mark.faults


@pytest.fixture
def disk(settings):
    settings.work_dir.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", settings.work_dir]
    ).returncode:
        pytest.skip("mounting a small disk takes root")
    yield settings.work_dir
    subprocess.run(["umount", "--lazy", settings.work_dir], check=True)


def fill(disk):
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def test_it_classifies_and_counts_and_explains_an_upload(settings, disk):
    publish_colours(settings)
    form = {"files": swatch("red").ljust(3 * 2**20, b"\0")}
    with (
        service_process(settings) as (url, launcher),
        httpx.Client(base_url=url, timeout=60) as http,
    ):
        children = psutil.Process(launcher.pid).children()
        (service,) = (each for each in children if "worker.service" in " ".join(each.cmdline()))
        fill(disk)
        for route in (
            "classes",
            "batches",
            "jobs",
            "models",
            "log",
            "status",
            "models/1",
            "jobs/1",
        ):
            assert http.get(f"/v1/{route}").status_code == 200  # each is a new series
        assert http.post("/v1/classify", files=form).json()["predictions"][0]["label"] == "red"
        assert 'route="GET /v1/jobs/{id}",status="200"} 1.0' in http.get("/metrics").text
        refused = http.post("/v1/batches?label=red", files=form)
        assert (refused.status_code, refused.json()["error"]["code"]) == (503, "disk_failed")

        assert service.is_running()
        service.kill()  # its successor starts on the full disk
        eventually(lambda: http.post("/v1/classify", files=form).is_success)
        assert 'route="POST /v1/classify"' in http.get("/metrics").text
