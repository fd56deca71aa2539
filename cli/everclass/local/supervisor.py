"""`everclass up`: Redis, the service and a worker on one machine."""

import fcntl
import os
import signal
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx
from pydantic import SecretStr
from redis import RedisError

from everclass.commands.output import ERROR_PREFIX, say
from everclass.local.child import Child
from everclass.local.redis_server import redis_command
from everclass_core.errors import Conflict, Invalid, Unavailable
from everclass_core.index.transactions.index import Index
from everclass_core.process.leftovers import scratch_folder
from everclass_core.settings import Settings
from everclass_serving.launch import check_address

_LOCK_PATIENCE_SECONDS = 4  # what was left of a killed `up` may still be ending
_ADDRESS = "redis/address"


class _Stopped(Exception):
    """A signal arrived during the start."""


def run_up(settings: Settings, data: Path, host: str, port: int) -> None:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    data = data.resolve()
    with ExitStack() as cleanup:
        lock = cleanup.enter_context(_locked(data))
        ip = check_address(host, port, settings)
        supervisor = _Supervisor(settings, data, lock, stop, cleanup)
        try:
            supervisor.start_redis()
            url = supervisor.start_roles(ip, port)
        except _Stopped:
            return
        say(f"Everclass is ready at {url} (data and logs in {data}; Ctrl-C stops it)")
        supervisor.watch()


@contextmanager
def state_of(settings: Settings, data: Path) -> Iterator[Settings]:
    """Settings that reach a data folder's state, through a running `up` or else without one."""
    data = data.resolve()

    def through(url: str) -> Settings:
        blob_url = settings.blob_url or str(data / "blobs")
        return settings.model_copy(update={"redis_url": SecretStr(url), "blob_url": blob_url})

    running = None
    with suppress(OSError, Unavailable):
        Index(found := through((data / _ADDRESS).read_text())).check()
        # A copy of a folder has the address of the original's Redis.
        if Index(found).server_folder() == str(data / "redis"):
            running = found
    if running:
        yield running
        return
    with ExitStack() as cleanup:
        lock = cleanup.enter_context(_locked(data))
        yield through(_Supervisor(settings, data, lock, threading.Event(), cleanup).start_redis())


@contextmanager
def _locked(data: Path) -> Iterator[int]:
    try:
        (data / "logs").mkdir(parents=True, exist_ok=True)
        lock = (data / "lock").open("w")
    except OSError as error:
        raise Invalid(
            "bad_data_folder", f"Cannot write to {data} ({error.strerror}): change --data."
        ) from None
    with lock:
        deadline = time.monotonic() + _LOCK_PATIENCE_SECONDS
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise Conflict(
                        "data_folder_in_use",
                        f"{data} is in use by another `everclass up`: stop that one, or choose "
                        "another folder with --data.",
                    ) from None
                time.sleep(0.1)
        yield lock.fileno()


class _Supervisor:
    def __init__(
        self, settings: Settings, data: Path, lock: int, stop: threading.Event, cleanup: ExitStack
    ) -> None:
        self._settings = settings
        self._data = data
        self._lock = lock
        self._stop = stop
        self._cleanup = cleanup
        self._children: list[Child] = []
        self._worker_name = f"up-{uuid.uuid4().hex[:8]}"
        given = {name: value for name, value in os.environ.items() if value}
        self._environment = (
            {"EVERCLASS_BLOB_URL": str(data / "blobs"), "EVERCLASS_WORK_DIR": str(data / "work")}
            | given
            | {"EVERCLASS_WORKER_NAME": self._worker_name, "PYTHONUNBUFFERED": "1"}
        )

    def start_redis(self) -> str:
        """Returns its URL."""
        if self._settings.redis_url is not None:
            self._index = Index(self._settings)
            self._index.check()
            return self._settings.redis_url.get_secret_value()
        # A socket's path must stay under about 100 bytes, so it cannot sit in the data folder.
        short = len(tempfile.gettempdir()) < 60
        private = scratch_folder("everclass-", None if short else "/tmp")
        socket = Path(self._cleanup.enter_context(private)) / "redis.sock"
        url = self._environment["EVERCLASS_REDIS_URL"] = f"unix://{socket}"
        self._index = Index(self._settings.model_copy(update={"redis_url": SecretStr(url)}))
        self._spawn({"redis": redis_command(self._data / "redis", socket)})
        self._await(lambda: self._index.revision() >= 0)  # any read, once it has loaded
        (self._data / _ADDRESS).write_text(url)
        return url

    def start_roles(self, ip: str, port: int) -> str:
        everclass = [sys.executable, "-P", "-m", "everclass"]
        serve = [*everclass, "serve", "--host", ip, "--port", str(port)]
        self._spawn({"service": serve, "worker": [*everclass, "worker"]})
        if not len(self._index.bases):
            say("First start: fetching and exporting the backbone...")
        reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(ip, ip)
        url = str(httpx.URL(scheme="http", host=reachable, port=port))
        self._await(lambda: self._worker_name in self._index.heartbeats.living_workers())
        with httpx.Client(trust_env=False, timeout=2) as http:
            # Not /readyz: if the live version does not load, a rollback needs this service.
            self._await(lambda: http.get(f"{url}/livez").is_success)
        return url

    def watch(self) -> None:
        while not self._stop.wait(0.2):
            for child in self._children:
                if child.keep_running():
                    say(f"The {child.name} ended; restarting it (see {child.log})")

    def _spawn(self, commands: dict[str, list[str]]) -> None:
        """Starts children. They stop together, and before those started earlier."""
        together: list[Child] = []
        self._cleanup.callback(partial(_stop_all, together))
        for name, command in commands.items():
            together.append(
                Child(name, command, self._environment, self._data / "logs", self._lock)
            )
        self._children += together

    def _await(self, ready: Callable[[], object]) -> None:
        while not self._stop.wait(0.1):
            for child in self._children:
                if child.ended:
                    raise Unavailable("start_failed", _start_failure(child))
            try:
                if ready():
                    return
            except (RedisError, httpx.TransportError):
                continue
        raise _Stopped


def _stop_all(children: list[Child]) -> None:
    for child in children:
        child.ask_to_stop()
    for child in children:
        child.wait_until_gone()


def _start_failure(child: Child) -> str:
    words = child.last_words()
    if words.startswith(ERROR_PREFIX):
        return words.removeprefix(ERROR_PREFIX)
    return f"The {child.name} did not start ({words}): see {child.log}."
