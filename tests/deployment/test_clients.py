"""Other languages' clients and a load balancer, in front of `everclass serve`."""

import json
import shutil
import subprocess
import time
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.pictures import noise, swatch, zipped
from tests.support.processes import eventually, free_port, kill_tree, serving
from tests.support.service import own_settings, publish_colours

pytestmark = pytest.mark.deployment

CLIENTS = Path(__file__).with_name("clients")
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
  access_log off; client_max_body_size 0;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
  uwsgi_temp_path .; scgi_temp_path .;
  upstream service { server %s; keepalive 1; keepalive_timeout 70s; }
  server {
    listen 127.0.0.1:%d;
    location / {
      proxy_pass http://service; proxy_http_version 1.1; proxy_next_upstream off;
      proxy_set_header Connection ""; proxy_set_header Host $http_host;
    }
  }
}
"""


@pytest.fixture(scope="module")
def url(redis_server, tmp_path_factory):
    settings = own_settings(redis_server, tmp_path_factory.mktemp("service"))
    publish_colours(settings)
    with serving(settings) as url:
        yield url


def curl(*pairs):
    """One connection for all."""
    command = ["curl"]
    for url, path in pairs:
        command += ["-s", "--http2", "-w", r"\n", "--data-binary", f"@{path}", url, "--next"]
    return command[:-1]


COMMANDS = {
    "java": lambda *pairs: ["java", CLIENTS / "Post.java", *sum(pairs, ())],
    "node": lambda *pairs: ["node", CLIENTS / "post.mjs", *sum(pairs, ())],
    "curl": curl,
}


def archive_of(label, seed):
    """Over 1 MB, from which curl first asks whether to send it."""
    return zipped({f"{label}/1.png": noise(seed, size=700)})


@pytest.mark.parametrize(("seed", "name"), list(enumerate(COMMANDS)))
def test_it_classifies_and_uploads(url, tmp_path, seed, name):
    (photo := tmp_path / "a.png").write_bytes(swatch("green"))
    (archive := tmp_path / "a.zip").write_bytes(archive_of(name, seed))
    classify = (f"{url}/v1/classify", photo)
    output = subprocess.check_output(
        COMMANDS[name](classify, (f"{url}/v1/batches", archive), classify)
    )
    first, receipt, last = map(json.loads, output.splitlines())
    assert [each["predictions"][0]["label"] for each in (first, last)] == ["green", "green"]
    assert receipt["classes"] == {name: 1}


def test_nginx_keeps_its_connection_for_over_a_minute(url, tmp_path):
    port, upstream = free_port(), url.removeprefix("http://")
    (tmp_path / "nginx.conf").write_text(NGINX % (upstream, port))
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    nginx = subprocess.Popen([program, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"])

    def connections():
        found = psutil.Process(nginx.pid).net_connections()
        return [each.laddr for each in found if each.raddr[1:] == (httpx.URL(url).port,)]

    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as http:
            eventually(lambda: http.get("/readyz").is_success)
            (kept,) = connections()
            assert http.post("/v1/batches", content=archive_of("nginx", 9)).status_code == 202
            time.sleep(62)  # the idleness is what is tested
            answer = http.post("/v1/classify", content=swatch("red")).json()
            assert (answer["predictions"][0]["label"], connections()) == ("red", [kept])
    finally:
        kill_tree(nginx)
