"""The Compose file's own commands and variables, run as local processes.

Only what a container would have to itself is changed: addresses and folders.
"""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
from redis import Redis

from tests.support.processes import eventually, free_port, kill_tree

ROOT = Path(__file__).resolve().parents[2]
KEY = "a key for tests"
SECRETS = {"EVERCLASS_API_KEY": KEY, "S3_SECRET": "an-s3-secret", "GRAFANA_PASSWORD": "unused"}


def compose_config(*files, **variables):
    command = ["docker-compose", "--env-file", os.devnull, *(f"--file={each}" for each in files)]
    env = os.environ | SECRETS | variables
    output = subprocess.check_output([*command, "config", "--format", "json"], cwd=ROOT, env=env)
    return json.loads(output)["services"]


class Cluster(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self._processes, self._starters = {}, {}
        self._services = compose_config("docker-compose.yml", EVERCLASS_RECIPE="small")
        self._ports = {"6379": free_port(), "8333": free_port()}

    def environment(self, service, **more):
        given = self._services[service].get("environment", {})
        programs = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        return os.environ | programs | {k: self._local(v) for k, v in given.items()} | more

    def start_storage(self):
        self._run("redis", "redis", ["--bind", "127.0.0.1"])
        own_ports = [
            f"-{part}.port{grpc}={free_port()}"
            for part in ("master", "volume", "filer")
            for grpc in ("", ".grpc")
        ]
        self._run("s3", "s3", [*own_ports, f"-s3.port.grpc={free_port()}"])
        eventually(Redis.from_url(self.environment("service")["EVERCLASS_REDIS_URL"]).ping)
        health = self._local(self._services["s3"]["healthcheck"]["test"][-1])
        eventually(lambda: httpx.get(health).is_success)

    def start_replica(self, name, **more):
        port = free_port()
        self._run("service", name, ["--port", str(port)], **more)
        return f"http://127.0.0.1:{port}"

    def start_worker(self, name, **more):
        self._run("worker", name, [], EVERCLASS_WORKER_NAME=name, OMP_NUM_THREADS="1", **more)

    def worker_is_healthy(self, name):
        _, *command = self._services["worker"]["healthcheck"]["test"]
        env = self.environment("worker", EVERCLASS_WORKER_NAME=name)
        return subprocess.run(command, env=env, capture_output=True).returncode == 0

    def all_running(self):
        for name, process in self._processes.items():
            assert process.poll() is None, self.log(name)
        return True

    def kill(self, name):
        kill_tree(self._processes.pop(name))

    def revive(self, name):
        self._processes[name] = self._starters[name]()

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def _run(self, service, name, flags, **more):
        spec, own = self._services[service], self.folder / name
        own.mkdir()
        words = [*(spec.get("entrypoint") or []), *spec["command"]]
        command = [self._local(word).replace("/data", str(own)) for word in words]
        env = self.environment(service, EVERCLASS_WORK_DIR=str(own), **more)
        log = self.enter_context((self.folder / f"{name}.log").open("w"))

        def start():
            process = subprocess.Popen([*command, *flags], env=env, cwd=own, stdout=log, stderr=log)
            self.callback(kill_tree, process)
            return process

        self._starters[name] = start
        self.revive(name)

    def _local(self, text):
        for host in ("//redis:", "//s3:"):
            text = text.replace(host, "//127.0.0.1:")
        for usual, free in self._ports.items():
            text = text.removesuffix(usual) + str(free) if text.endswith(usual) else text
            text = text.replace(f":{usual}/", f":{free}/")
        return text.replace("0.0.0.0", "127.0.0.1")
