"""An `everclass up` of the benchmark's own."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import httpx
import psutil

from benchmarks.performance.load import Target
from everclass import Client
from everclass.local.supervisor import state_of
from everclass.packing import Source
from everclass_core.records.jobs import Job
from everclass_core.settings import Settings

MB = 10**6
ROOT = Path(__file__).parents[2]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Instance:
    def __init__(
        self, folder: Path, recipe: str, code: Path | None = None, **settings: object
    ) -> None:
        """`code` is the source of another release."""
        self.folder, port = folder, free_port()
        self.target = Target(port, "/v1/classify")
        self.client = Client(f"http://127.0.0.1:{port}")
        flags = ["--data", str(folder), "--port", str(port), "--recipe", recipe]
        variables = {f"EVERCLASS_{name.upper()}": str(value) for name, value in settings.items()}
        if code:
            packages = (
                str(code.resolve() / each) for each in ("cli", "core", "serving", "training")
            )
            variables["PYTHONPATH"] = os.pathsep.join(packages)
        self._up = subprocess.Popen(
            [sys.executable, "-m", "everclass", "up", *flags],
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            text=True,
        )
        if not any("is ready" in line for line in self._up.stdout or ()):
            raise SystemExit("`everclass up` did not start.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()
        self._up.send_signal(signal.SIGINT)
        self._up.communicate()

    @property
    def settings(self) -> Settings:
        with state_of(Settings(work_dir=self.folder / "work"), self.folder) as settings:
            return settings

    def get(self, route: str) -> dict[str, Any]:
        """Reads plain JSON, since an earlier release lacks fields that the client requires."""
        found: dict[str, Any] = httpx.get(
            f"{self.client.url}/v1/{route}", trust_env=False, timeout=60
        ).json()
        return found

    def learn(self, photos: Mapping[str, Source]) -> Job:
        return succeeded(self.client.wait(self.client.upload(photos).job))

    def service(self) -> psutil.Process:
        """The process that answers requests."""
        return self._find("_bentoml_impl.worker.service")

    def launcher(self) -> psutil.Process:
        return self._find("everclass serve")

    def worker(self) -> psutil.Process:
        return self._find("everclass worker")

    def _find(self, words: str) -> psutil.Process:
        for process in psutil.Process(self._up.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                line = " ".join(process.cmdline())
                if words in line and "tether.py" not in line:
                    return process
        raise SystemExit(f"No process runs {words}.")


def succeeded(job: Job) -> Job:
    if job.state != "succeeded":
        raise SystemExit(f"Job {job.id} is {job.state}: {job.error}")
    return job


def resident_mb(process: psutil.Process) -> float:
    """With its children."""
    total = 0
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += each.memory_info().rss
    return total / MB


@contextmanager
def peak_mb(process: psutil.Process, every_seconds: float = 0.1) -> Iterator[Callable[[], float]]:
    samples, done = [resident_mb(process)], threading.Event()

    def sample() -> None:
        while not done.wait(every_seconds):
            samples.append(resident_mb(process))

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield lambda: max(samples)
    finally:
        done.set()
