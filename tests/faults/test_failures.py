"""Each failure ends in a stated cause, spares the live model, and blocks no later batch."""

import resource
import shutil
import subprocess
from contextlib import suppress

import psutil
import pytest

from everclass import Client, EverclassError
from tests.support.pictures import training_digits, unseen_digits
from tests.support.processes import EVERCLASS, Up, environment_of, eventually, everclass, kill_tree
from tests.support.traffic import constant_traffic

pytestmark = [pytest.mark.faults, pytest.mark.timeout(600)]

PHOTO = next(iter(unseen_digits("zero").values()))


def learn(client, digit):
    return client.wait(client.upload(training_digits(digit)).job)


def check_only_its_phase_failed(client, job, cause):
    assert (job.state, job.full.outcome) == ("failed", "failed")
    assert cause in job.error
    assert client.classify(PHOTO).model_version == job.quick.version
    assert client.batches()[-1].state == "head-only"


def spoil(data, digest):
    next(data.glob(f"blobs/**/{digest}")).write_bytes(b"rotten")


@pytest.fixture
def shared(data, settings):
    """Settings for `up`, with the learned state where the test and a second worker can reach it."""
    backup = settings.work_dir / "backup"
    assert everclass("backup", backup, "--data", data).returncode == 0
    assert everclass("restore", backup, env=environment_of(settings)).returncode == 0
    url = settings.redis_url.get_secret_value()
    return {"redis_url": url, "namespace": settings.namespace, "blob_url": settings.blob_url}


def test_a_job_that_always_runs_out_of_memory(data):
    with Up(data) as up, Client(up.url) as client, constant_traffic(up.url, PHOTO, 1, pause=0.2):
        job = client.upload(training_digits("three")).job

        def kill_as_the_kernel_would(_):
            with suppress(psutil.NoSuchProcess):
                if child := up.find("child_main"):
                    child.kill()

        ended = client.wait(job, on_progress=kill_as_the_kernel_would)
        check_only_its_phase_failed(client, ended, "lack of memory")
        assert learn(client, "four").state == "succeeded"


def test_a_loss_that_is_not_finite(data, tmp_path):
    (tmp_path / "wild.toml").write_text('extends = "small"\n[schedule]\nbackbone_lr = 1e30')
    with Up(data, "--recipe", tmp_path / "wild.toml") as up, Client(up.url) as client:
        check_only_its_phase_failed(client, learn(client, "three"), "loss is not finite")
        assert learn(client, "four").quick.outcome == "promoted"


def test_a_full_disk(data):
    """A limit on the size of files makes writes fail as they do on a full disk, without root."""

    def limit(text, size):
        up.find(text).rlimit(psutil.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with Up(data) as up, Client(up.url) as client, constant_traffic(up.url, PHOTO, 1, pause=0.2):
        limit("everclass worker", 3 * 10**6)  # room for a head, but not for a top
        check_only_its_phase_failed(client, learn(client, "three"), "space")
        limit("everclass worker", resource.RLIM_INFINITY)

        limit("_bentoml_impl", 10**5)
        with pytest.raises(EverclassError, match="free space") as refusal:
            client.upload({"four/large.bmp": bytes(200_000)} | training_digits("four"))
        assert (refusal.value.status, len(client.batches())) == (503, 2)
        limit("_bentoml_impl", resource.RLIM_INFINITY)
        assert learn(client, "four").state == "succeeded"


def test_a_corrupt_exemplar_is_named_and_left_out(data):
    shutil.rmtree(data / "work")  # or the cache would hide it
    with Up(data) as up, Client(up.url) as client:
        exemplar = client.images("zero", exemplars=True)[0]
        spoil(data, exemplar.id)
        job = learn(client, "three")
        (warning,) = (each for each in job.warnings if each.code == "damaged_image")
        assert (job.state, exemplar.name in warning.message) == ("succeeded", True)
        assert client.upload(training_digits("zero")).accepted == 1


def test_corrupt_weights_stop_phases_until_a_rebuild(data, settings, index, shared):
    spoil(settings.work_dir.parent, index.bases[1].learner_weights)
    with Up(data, **shared) as up, Client(up.url) as client:
        check_only_its_phase_failed(client, learn(client, "three"), "everclass rebuild")
        assert client.wait(client.rebuild().id).state == "succeeded"
        assert learn(client, "four").state == "succeeded"


def test_a_worker_that_is_paused_past_its_lease_cannot_promote(data, settings, index, shared):
    with Up(data, **shared) as up, Client(up.url) as client:
        job = client.upload(training_digits("three")).job
        eventually(lambda: up.find("child_main"))
        (sleeper := up.find("everclass worker")).suspend()
        spare = subprocess.Popen([*EVERCLASS, "worker"], env=environment_of(settings))
        try:
            assert client.wait(job).full.version == 4
        finally:
            kill_tree(spare)
            sleeper.resume()
        eventually(lambda: "The lease is gone" in (data / "logs/worker.log").read_text())
        assert (index.current.get(), len(index.versions)) == (4, 4)
