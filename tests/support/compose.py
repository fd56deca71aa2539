"""The Compose file's own commands and variables, run as local processes.

Only what a container would have to itself is changed: addresses and folders.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import NamedTemporaryFile

import httpx
import yaml
from redis import Redis

from tests.support.processes import eventually, free_port, kill_tree

ROOT = Path(__file__).resolve().parents[2]
KEY = "a key for tests"
SECRETS = {
    "EVERCLASS_API_KEY": KEY,
    "REDIS_PASSWORD": "a-redis-password",
    "S3_SECRET": "an-s3-secret",
    "GRAFANA_PASSWORD": "a-grafana-password",
}


def compose_config(*files, **variables):
    """The services as Compose reads them, with `variables` and the secrets in its .env file."""
    with NamedTemporaryFile("w") as dot_env:
        dot_env.writelines(f"{name}={value}\n" for name, value in (SECRETS | variables).items())
        dot_env.flush()
        command = ["docker-compose", f"--env-file={dot_env.name}", "--profile=tools"]
        command += [*(f"--file={each}" for each in files), "config", "--format=json"]
        env = {"PATH": os.environ["PATH"]}
        output = subprocess.check_output(command, env=env, cwd=ROOT, text=True)
    services = json.loads(output.replace("$$", "$"))["services"]
    for spec in services.values():
        given = spec.get("environment", {})
        spec["environment"] = {name: value for name, value in given.items() if value is not None}
    return services


class Cluster(ExitStack):
    def __init__(self, folder, **variables):
        super().__init__()
        self.folder = folder
        self._processes, self._starters = {}, {}
        self._services = compose_config("docker-compose.yml", EVERCLASS_RECIPE="small", **variables)
        self._ports = {"6379": free_port(), "8333": free_port()}

    def environment(self, service, **more):
        programs = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        return os.environ | programs | self.variables(service) | more

    def variables(self, service):
        given = self._services[service]["environment"]
        return {name: self._local(value) for name, value in given.items()}

    def start_redis(self):
        self._run("redis", "redis", ["--bind", "127.0.0.1"])
        url = self.environment("service")["EVERCLASS_REDIS_URL"]
        eventually(Redis.from_url(url).ping)
        return url

    def start_storage(self):
        self.start_redis()
        own_ports = [
            f"-{part}.port{grpc}={free_port()}"
            for part in ("master", "volume", "filer")
            for grpc in ("", ".grpc")
        ]
        self._run("s3", "s3", [*own_ports, f"-s3.port.grpc={free_port()}"])
        self.await_storage()

    def await_storage(self):
        eventually(Redis.from_url(self.environment("service")["EVERCLASS_REDIS_URL"]).ping)
        health = self._local(self._services["s3"]["healthcheck"]["test"][-1])
        eventually(lambda: httpx.get(health).is_success)

    def start_replica(self, name, **more):
        port = free_port()
        self._run("service", name, ["--port", str(port)], **more)
        return f"http://127.0.0.1:{port}"

    def start_worker(self, name, **more):
        self._run("worker", name, [], EVERCLASS_WORKER_NAME=name, OMP_NUM_THREADS="1", **more)

    def start_prometheus(self, replicas):
        """Returns the address of its API. It scrapes `replicas` each second, in place of DNS."""
        spec, own = self._services["prometheus"], self.folder / "prometheus"
        shutil.copytree(ROOT / "monitoring/prometheus", own)

        def local(text):
            return re.sub(r"/tmp(?=/scrape)|/etc/prometheus|(?<==)/prometheus", str(own), text)

        config = yaml.safe_load(local((own / "prometheus.yml").read_text()))
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "5s"}
        (job,) = config["scrape_configs"]
        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": [url.removeprefix("http://") for url in replicas]}]
        (own / "prometheus.yml").write_text(json.dumps(config))
        address = f"127.0.0.1:{free_port()}"
        command = map(local, [*spec["entrypoint"], *spec["command"]])
        env = self.environment("prometheus")
        self._start("prometheus", [*command, f"--web.listen-address={address}"], env, own)
        return f"http://{address}/api/v1"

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

    def lose(self, name):
        """Kills it, deletes its volume, and starts it again."""
        self.kill(name)
        shutil.rmtree(self.folder / name)
        (self.folder / name).mkdir()
        self.revive(name)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def _run(self, service, name, flags, **more):
        spec, own = self._services[service], self.folder / name
        own.mkdir()
        words = [*(spec.get("entrypoint") or []), *spec["command"]]
        command = [self._local(word).replace("/data", str(own)) for word in words]
        env = self.environment(service, EVERCLASS_WORK_DIR=str(own), **more)
        self._start(name, [*command, *flags], env, own)

    def _start(self, name, command, env, folder):
        log = self.enter_context((self.folder / f"{name}.log").open("w"))

        def start():
            process = subprocess.Popen(command, env=env, cwd=folder, stdout=log, stderr=log)
            self.callback(kill_tree, process)
            return process

        self._starters[name] = start
        self.revive(name)

    def _local(self, text):
        text = text.replace("@redis:", "@127.0.0.1:").replace("//s3:", "//127.0.0.1:")
        for usual, free in self._ports.items():
            text = text.removesuffix(usual) + str(free) if text.endswith(usual) else text
            text = text.replace(f":{usual}/", f":{free}/")
        return text.replace("0.0.0.0", "127.0.0.1")
