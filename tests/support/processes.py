"""Real servers for tests, on loopback and private sockets."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from redis import Redis, RedisError

from everclass.local.redis_server import redis_command
from tests.support import commands

EVERCLASS = [sys.executable, "-m", "everclass"]


def eventually(check, seconds=120):
    """Returns the first truthy result. The limit only keeps a broken test from hanging."""
    deadline, pause = time.monotonic() + seconds, 0.005
    while True:
        with suppress(RedisError, httpx.TransportError):
            if result := check():
                return result
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(pause := min(1.5 * pause, 0.1))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def environment(**settings):
    return os.environ | {
        f"EVERCLASS_{name.upper()}": str(value) for name, value in settings.items()
    }


def everclass(*arguments, env=None):
    """Runs a command to its end. Those that start servers get a new interpreter."""
    words = list(map(str, arguments))
    if {"up", "serve", "worker"}.isdisjoint(words[:1]) and commands.in_use.acquire(blocking=False):
        try:
            return commands.run_forked(words, env)
        finally:
            commands.in_use.release()
    return subprocess.run(
        [*EVERCLASS, *words], env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )


def alive(processes):
    living = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living


def kill_tree(process):
    if process.poll() is not None:
        return  # its id may be another's by now
    with suppress(psutil.NoSuchProcess):
        for each in [process, *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


class RedisServer:
    def __init__(self, folder):
        self._folder = folder
        self._socket = Path(tempfile.mkdtemp(dir="/tmp")) / "redis.sock"
        self.url = f"unix://{self._socket}"

    def start(self):
        command = redis_command(self._folder, self._socket)
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        eventually(Redis.from_url(self.url).ping)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self._socket.parent)


@contextmanager
def serving(settings, **more):
    """`everclass serve` with no worker; gives its URL."""
    with service_process(settings, **more) as (url, _):
        yield url


def environment_of(settings, **more):
    return environment(
        redis_url=settings.redis_url.get_secret_value(),
        namespace=settings.namespace,
        blob_url=settings.blob_url,
        work_dir=settings.work_dir,
        **more,
    )


@contextmanager
def service_process(settings, command=(*EVERCLASS, "serve"), log=None, **more):
    port = free_port()
    env = environment_of(settings, **more)
    process = subprocess.Popen([*command, "--port", str(port)], env=env, stdout=log, stderr=log)
    url = f"http://127.0.0.1:{port}"

    def ready():
        assert process.poll() is None, "the service ended"
        return httpx.get(f"{url}/readyz").is_success

    try:
        eventually(ready)
        yield url, process
    finally:
        kill_tree(process)


class Up:
    """`everclass up`, started and ready."""

    def __init__(self, data, *arguments, **settings):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = subprocess.Popen(
            [*EVERCLASS, "up", "--data", str(data), "--port", str(self.port), *map(str, arguments)],
            env=environment(**{"lease_seconds": 5} | settings),
            stdout=subprocess.PIPE,
            text=True,
        )
        try:
            assert any(self.url in line for line in self.process.stdout), "`up` did not start"
        except BaseException:
            self.process.kill()
            raise

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def find(self, text):
        """The process with `text` in its command line, other than its tether."""
        for process in self.descendants():
            with suppress(psutil.NoSuchProcess):
                line = " ".join(process.cmdline())
                if text in line and "tether.py" not in line:
                    return process
        return None

    def stop(self, number=signal.SIGINT):
        self.process.send_signal(number)
        self.process.communicate()
        return self.process.returncode

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.stop()
