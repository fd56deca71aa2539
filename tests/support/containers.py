"""Compose's two images, built and run by buildah, which needs no Docker engine and no registry.

Containers share this machine's network. Redis and the S3 store are local processes.
"""

import os
import subprocess
from contextlib import contextmanager

import psutil

from tests.support.compose import ROOT, Cluster, compose_config
from tests.support.processes import eventually, free_port

HOST_USER = 1234  # stands for `id -u`
_IMAGES = {"service": "everclass-service", "worker": "everclass-worker"}


def buildah(*arguments):
    return subprocess.check_output(["buildah", *arguments], text=True).strip()


@contextmanager
def built_images():
    """Builds the images on a stand-in for their base. TORCH_INDEX is obeyed as it is in .env."""
    services = compose_config("docker-compose.yml", TORCH_INDEX=os.environ.get("TORCH_INDEX", ""))
    try:
        for service, image in _IMAGES.items():
            build = services[service]["build"]
            dockerfile = ROOT / build["dockerfile"]
            base = f"docker.io/library/{dockerfile.read_text().split()[1]}"
            if base not in buildah("images", "--format={{.Name}}:{{.Tag}}").split():
                subprocess.run([ROOT / "scripts/make-base-image", base], check=True)
            flags = [f"--build-arg={name}={value}" for name, value in build.get("args", {}).items()]
            flags += ["--layers", "--pull-never", f"--file={dockerfile}", f"--tag={image}"]
            subprocess.run(["buildah", "bud", *flags, build["context"]], check=True)
        yield
    finally:
        buildah("rm", "--all")


class Containers(Cluster):
    def __init__(self, folder, **variables):
        super().__init__(folder, **variables)
        self._ports["3000"] = free_port()
        self.url = f"http://127.0.0.1:{self._ports['3000']}"
        self._containers = {}

    def up(self):
        """Starts a new service and a new worker, and waits for their health checks to pass."""
        for service in _IMAGES:
            command = self._new(service) + self._localized(self._services[service]["command"])
            self._start(service, command, None, self.folder)
        for service in _IMAGES:
            eventually(lambda s=service: self.all_running() and self.is_healthy(s), seconds=600)

    def down(self):
        """Sends SIGTERM to each container's command, which must end within its grace period."""
        for service in _IMAGES:
            runner = self._processes.pop(service)
            inside = psutil.Process(runner.pid).children(recursive=True)
            next(each for each in inside if each.name() == "everclass").terminate()
            runner.wait(timeout=int(self._services[service]["stop_grace_period"].rstrip("s")))

    def is_healthy(self, service):
        _, *command = self._services[service]["healthcheck"]["test"]
        return self.execute(service, *self._localized(command)).returncode == 0

    def execute(self, service, *command):
        """Does what `docker compose exec` does."""
        return subprocess.run(
            [*self._containers[service], *command], capture_output=True, text=True
        )

    def tools(self, *arguments):
        """Does what `docker compose run --rm --user "$(id -u)" tools` does."""
        self._new("tools", HOST_USER)
        return self.execute("tools", *self._services["tools"]["entrypoint"], *arguments)

    def _new(self, service, user=None):
        """Makes a container, and returns the words that run a command in it."""
        spec = self._services[service]
        container = buildah("from", "--pull-never", spec.get("image") or _IMAGES[service])
        # The hub's client may need this machine's options, and a test gets one thread.
        hub = {name: value for name, value in os.environ.items() if name.startswith("HF_HUB_")}
        variables = hub | {"OMP_NUM_THREADS": "1"} | self.variables(service)
        flags = [f"--env={name}={value}" for name, value in variables.items()]
        flags += [f"--user={user or spec['user']}"]
        flags += [f"--workingdir={spec['working_dir']}"] if "working_dir" in spec else []
        folders = (each for each in spec.get("volumes", []) if each["type"] == "bind")
        flags += [f"--volume={each['source']}:{each['target']}" for each in folders]
        self._containers[service] = ["buildah", "run", *flags, container, "--"]
        return self._containers[service]

    def _localized(self, words):
        return [self._local(word) for word in words]
