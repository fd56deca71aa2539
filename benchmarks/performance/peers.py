"""Starting the peers, each in the settings that may be its best."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import psutil

from benchmarks.performance.instance import ROOT, free_port
from benchmarks.performance.load import Target, load


@dataclass(frozen=True)
class Setup:
    server: Literal["BentoML", "LitServe"]
    processes: int
    threads: int
    fast_queue: bool = False  # LitServe's ZeroMQ transport
    same: bool = False  # the graphs that Everclass serves, and its decoding at reduced scale
    batch: int = 1  # LitServe's; BentoML's adapts
    api_servers: int = 1  # LitServe's processes for HTTP

    @property
    def name(self) -> str:
        return f"{self.server}, same graphs" if self.same else f"{self.server}, float32"

    def __str__(self) -> str:
        extras = [", ZeroMQ"] * self.fast_queue + [f", batches of {self.batch}"] * (self.batch > 1)
        extras += [f", {self.api_servers} API servers"] * (self.api_servers > 1)
        return f"{self.processes}×{self.threads}{''.join(extras)}"

    def may_win(self, clients: int, large_photos: bool) -> bool:
        """Turns that a sibling is sure to win are left out, since a run is long enough."""
        if self.server == "BentoML":
            return True
        if large_photos and (self.batch > 1 or not self.fast_queue):  # the time goes to decoding
            return False
        if self.threads > 1:  # its one process cannot decode while it runs the model
            return clients == 1
        if clients > 64:
            return self.batch > 1
        return self.batch <= clients and (clients > 1 or self.processes == 1)


def setups(cores: int, bentoml: bool) -> list[Setup]:
    usual = [
        Setup("LitServe", 1, cores, fast_queue=True),
        Setup("LitServe", cores, 1, fast_queue=True),
        Setup("LitServe", cores, 1, fast_queue=True, batch=8),
    ]
    more = [
        Setup("LitServe", 1, cores),
        Setup("LitServe", cores, 1),
        Setup("LitServe", cores, 1, fast_queue=True, batch=16),
    ]
    plain = [Setup("BentoML", 1, cores), Setup("BentoML", cores, 1)] if bentoml else []
    return [*(replace(each, same=True) for each in usual + more), *usual, *plain]


def setups_beside_a_gpu(cores: int) -> list[Setup]:
    """Its workers decode, so under load it needs many. Each holds a copy of the model."""
    usual = [Setup("LitServe", 1, 1, fast_queue=True)] + [
        Setup("LitServe", workers, 1, fast_queue=True, batch=32, api_servers=max(1, workers // 3))
        for workers in sorted({min(max(1, cores // 4), 4), min(cores - cores // 4, 12)})
    ]
    return [*(replace(each, same=True) for each in usual), *usual]


class Peer:
    """It is stopped between its turns, so that its polling costs the others nothing."""

    def __init__(self, setup: Setup, model: Path, photo: bytes) -> None:
        self.setup, port = setup, free_port()
        if setup.server == "BentoML":
            self.target = Target(port, "/classify", form_field="images")
            service = "benchmarks.performance.peer_bentoml:Peer"
            command = ["bentoml", "serve", service, "--host", "127.0.0.1", "--port", str(port)]
        else:
            self.target = Target(port, "/classify")
            command = ["benchmarks.performance.peer_litserve", str(port)]
        variables = {f"PEER_{name.upper()}": str(value) for name, value in vars(setup).items()}
        variables |= {"PEER_MODEL": str(model), "BENTOML_HOME": str(model / f"home-{port}")}
        self._log = model / f"{port}.log"
        with self._log.open("w") as log:
            self._process = psutil.Popen(
                [sys.executable, "-m", *command],
                env=os.environ | variables,
                cwd=ROOT,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        try:
            self._warm_up(photo)
        except BaseException:
            self.close()
            raise
        self._tell_all("suspend")

    def _warm_up(self, photo: bytes) -> None:
        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionError):
                # Long enough for BentoML's batcher to finish learning the model's timing.
                if not load(self.target, [photo], 1, 0).failed:
                    load(self.target, [photo], 8, 5 if self.setup.server == "BentoML" else 0.5)
                    return
            time.sleep(0.5)
        raise SystemExit(f"{self.setup.name} did not start:\n{self._log.read_text()[-2000:]}")

    @contextmanager
    def awake(self) -> Iterator[None]:
        self._tell_all("resume")
        try:
            yield
        finally:
            self._tell_all("suspend")

    def close(self) -> None:
        self._tell_all("kill")
        self._process.wait()

    def _tell_all(self, action: str) -> None:
        with suppress(psutil.NoSuchProcess):
            for process in (self._process, *self._process.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    getattr(process, action)()
