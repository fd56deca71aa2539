"""SIGKILL each process at each stage from upload to promotion, while requests flow."""

import signal
from contextlib import ExitStack, suppress

import psutil
import pytest

from everclass import Client, EverclassError
from tests.support.pictures import training_digits, unseen_digits
from tests.support.processes import Up, eventually
from tests.support.traffic import constant_traffic

pytestmark = [pytest.mark.faults, pytest.mark.timeout(900)]

COMMANDS = {
    "child": "child_main",
    "worker": "everclass worker",
    "service": "everclass serve",
    "redis": "redis.sock",
}
STAGES = {
    "accepted": lambda job: True,
    "quick-is-live": lambda job: job.quick,
    "training": lambda job: job.progress > 0.2,
    "exporting": lambda job: job.progress > 0.8,
}
DIGITS = ("three", "four", "five", "six")


def patiently(call):
    def attempt():
        with suppress(EverclassError):
            return call()

    return eventually(attempt)


def learn_through_a_kill(restart, up, victim, digit, reached):
    """Returns the job, and the `up` that finished it."""
    with Client(up.url) as client:
        job = patiently(lambda: client.upload(training_digits(digit))).job
        eventually(lambda: reached(client.job(job)))
    if victim == "up":
        up.stop(signal.SIGKILL)
        up = restart()
    else:
        with Client(up.url) as client, suppress(psutil.NoSuchProcess):
            # On a fast machine the child may be done before it is found.
            eventually(lambda: up.find(COMMANDS[victim]) or client.job(job).full)
            if process := up.find(COMMANDS[victim]):
                process.kill()
    with Client(up.url) as client:
        return client.wait(job), up


@pytest.mark.parametrize("victim", [*COMMANDS, "up"])
def test_every_accepted_batch_is_learned_once(data, victim):
    photo = next(iter(unseen_digits("zero").values()))
    with ExitStack() as stack:

        def start():
            return stack.enter_context(Up(data, max_forgetting=100))

        up = start()
        if victim not in ("service", "up"):
            stack.enter_context(constant_traffic(up.url, photo, clients=1, pause=0.2))
        for digit, (stage, reached) in zip(DIGITS, STAGES.items(), strict=True):
            job, up = learn_through_a_kill(start, up, victim, digit, reached)
            assert (stage, job.state, job.full.outcome) == (stage, "succeeded", "promoted")
        with Client(up.url) as client:
            model = patiently(client.model)
            assert model.labels == ["zero", "one", "two", *DIGITS]
            assert model.batches == [1, 2, 3, 4, 5]
            assert [each.images for each in client.classes()] == [20] * 7
            assert [each.kind for each in client.models()] == ["quick", "full"] * 5


@pytest.mark.parametrize("victim", ["service", "redis"])
def test_an_upload_that_is_cut_off_leaves_no_batch_and_can_be_sent_again(data, victim):
    files = training_digits("three")
    with Up(data) as up, Client(up.url) as client:
        doomed = [
            up.find(COMMANDS[victim]),
            *([up.find("_bentoml_impl")] if victim == "service" else []),
        ]

        def kill_half_way(sent, size):
            while sent > size / 2 and doomed:
                doomed.pop().kill()

        accepted = 0
        with suppress(EverclassError):
            accepted = client.upload(files, on_progress=kill_half_way).accepted
        assert accepted + patiently(lambda: client.upload(files)).accepted == 20
        assert [each.images for each in client.classes()] == [20] * 4


def test_a_killed_phase_goes_on_from_its_checkpoint(data, tmp_path):
    (tmp_path / "long.toml").write_text('extends = "small"\n[schedule]\nlater_epochs = 100000')
    with Up(data, "--recipe", tmp_path / "long.toml") as up, Client(up.url) as client:
        job = client.upload(training_digits("three")).job
        eventually(lambda: list(data.glob("work/*/checkpoints/*.safetensors")))
        up.find("everclass worker").kill()
        eventually(lambda: "Resuming after epoch" in (data / "logs/worker.log").read_text())
        assert client.job(job).state == "running"
