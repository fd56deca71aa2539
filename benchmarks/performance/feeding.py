"""What the service could feed a GPU: its answers a second with an engine that only sleeps."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from pathlib import Path

import psutil

from benchmarks.performance.instance import ROOT, Instance, free_port
from benchmarks.performance.large_state import fill
from benchmarks.performance.load import Target, Timings, load, timed
from benchmarks.performance.plan import Plan, print_table
from benchmarks.performance.sleeping import BATCH_SECONDS
from everclass.local.supervisor import state_of
from everclass_core.imaging.decoding import decode
from everclass_core.settings import Settings

_CLASSES, _SIZE, _CLIENTS_OF_A_PROCESS = 100, 224, 64
_RECIPE = """extends = "default"
backbone = { weights = "random", trained_blocks = 1, options = { depth = 1 } }
"""


def run(plan: Plan) -> None:
    cores, photos = sorted(os.sched_getaffinity(0)), plan.photos()
    if len(cores) < 2:
        raise SystemExit("The clients need a core of their own: this part takes two.")
    # With few cores the clients must share them, and what they take is then allowed for.
    spare = cores[2:] or cores
    with _state(plan) as settings, ExitStack() as running:
        one, two = (running.enter_context(Service(settings, cores[:n])) for n in (1, 2))
        decoded, alone, both, cpu = Timings(), Timings(), Timings(), {one: 0.0, two: 0.0}
        for _ in range(plan.rounds):
            with _on(cores[:1]):
                files = cycle(photos)
                decoded += timed(lambda: decode(next(files), _SIZE), plan.seconds)  # noqa: B023
            for service, where in ((one, cores[1:]), (two, spare)):
                with _on(where):
                    before = service.cpu_seconds()
                    timings = load(service.target, photos, service.clients, plan.seconds)
                    cpu[service] += service.cpu_seconds() - before
                alone, both = (alone + timings, both) if service is one else (alone, both + timings)
    left = 1 - (both.cpu_seconds / both.seconds / 2 if spare is cores else 0)

    def row(name: str, timings: Timings, seconds: float, ratio: str) -> list[str]:
        failed = f" ({timings.failed} failed)" if timings.failed else ""
        each = 1000 * seconds / len(timings.spans)
        return [name, f"{timings.rate:.0f}{failed}", f"{each:.2f}", ratio]

    print_table(
        f"An engine that sleeps {1000 * BATCH_SECONDS:.0f} ms a batch, with {_CLASSES} classes",
        ["", "a second", "CPU ms each", "ratio"],
        [
            row("decoding alone, one core", decoded, decoded.cpu_seconds, ""),
            row(
                "one process, one core", alone, cpu[one], f"{alone.rate / decoded.rate:.0%} of that"
            ),
            row(
                "two processes, two cores",
                both,
                cpu[two],
                f"{both.rate / alone.rate / left:.2f}× one, less the clients' {1 - left:.0%}",
            ),
        ],
    )


@contextmanager
def _state(plan: Plan) -> Iterator[Settings]:
    """A version with `default`'s image size and head, on a backbone that is quick to export."""
    if not (folder := (plan.models or plan.scratch) / "feeding").exists():
        (recipe := plan.scratch / "shallow.toml").write_text(_RECIPE)
        with Instance(folder, str(recipe), device="cpu") as ours:
            ours.worker().suspend()
            fill(ours.settings, _CLASSES, 0)
            ours.worker().resume()
    with state_of(Settings(work_dir=folder / "work"), folder) as settings:
        yield settings


@contextmanager
def _on(cores: Sequence[int]) -> Iterator[None]:
    """Keeps this thread, and the processes that it starts, on these cores."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


class Service:
    """`everclass serve` on the sleeping engine, with a process for each of its cores."""

    def __init__(self, settings: Settings, cores: Sequence[int]) -> None:
        self.target = Target(free_port(), "/v1/classify")
        self.clients = _CLIENTS_OF_A_PROCESS * len(cores)
        (hook := settings.work_dir / "hook").mkdir(exist_ok=True)
        Path(hook, "sitecustomize.py").write_text(
            "from benchmarks.performance import sleeping\nsleeping.install()\n"
        )
        assert settings.redis_url is not None
        paths = filter(None, (str(hook), str(ROOT), os.environ.get("PYTHONPATH")))
        variables = {
            "PYTHONPATH": os.pathsep.join(paths),
            "EVERCLASS_REDIS_URL": settings.redis_url.get_secret_value(),
            "EVERCLASS_BLOB_URL": str(settings.blob_url),
            "EVERCLASS_WORK_DIR": str(settings.work_dir),
            "EVERCLASS_SERVICE_PROCESSES": str(len(cores)),
            "EVERCLASS_DEVICE": "cpu",
            "EVERCLASS_PRECISION": "float32",
        }
        self._log = settings.work_dir / f"service-{len(cores)}.log"
        with _on(cores), self._log.open("w") as log:
            self._process = psutil.Popen(
                [sys.executable, "-m", "everclass", "serve", "--port", str(self.target.port)],
                env=os.environ | variables,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        self._processes = len(cores)

    def __enter__(self) -> "Service":
        deadline = time.monotonic() + 180
        while self._log.read_text().count("Serving version") < self._processes:
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.__exit__()
                raise SystemExit(f"The service did not start:\n{self._log.read_text()[-2000:]}")
            time.sleep(0.2)
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(psutil.NoSuchProcess):
            self._process.terminate()
        self._process.wait()

    def cpu_seconds(self) -> float:
        return float(sum(sum(each.cpu_times()[:2]) for each in self._process.children(True)))
