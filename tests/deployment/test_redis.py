"""Redis as it is run in production: behind TLS, watched by Sentinel, or set up otherwise."""

import subprocess
from contextlib import contextmanager

import pytest
from kombu.exceptions import OperationalError
from redis import Redis

from everclass_core.errors import Invalid, Unavailable
from everclass_core.index.transactions.index import Index
from everclass_core.process.broker import make_celery, wake_worker
from everclass_core.settings import Settings
from tests.support.processes import environment, eventually, everclass, free_port, kill_tree

pytestmark = pytest.mark.deployment


@contextmanager
def redis_server(folder, url, *arguments):
    command = ["redis-server", *map(str, arguments), "--bind", "127.0.0.1"]
    process = subprocess.Popen(command, cwd=folder)
    try:
        eventually(Redis.from_url(url).ping)
        yield
    finally:
        kill_tree(process)


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """The port of a server whose certificate is for 127.0.0.1, and the folder of certificates."""
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    for name in ("ours", "another"):
        request = f"req -x509 -newkey rsa:2048 -nodes -keyout {name}.key -out {name}.crt"
        names = f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(f"openssl {request} {names}".split(), cwd=folder, check=True)
    flags = f"--port 0 --tls-port {port} --tls-cert-file ours.crt --tls-key-file ours.key"
    flags += " --tls-auth-clients no --user app on >p@ss/ ~* +@all -@dangerous"
    url = f"rediss://127.0.0.1:{port}?ssl_ca_certs={folder}/ours.crt"
    with redis_server(folder, url, *flags.split()):
        yield {"port": port, "folder": folder}


@pytest.mark.parametrize(
    "url",
    [
        "rediss://127.0.0.1:{port}/0",
        "rediss://127.0.0.1:{port}/0?ssl_ca_certs={folder}/another.crt",
        "rediss://localhost:{port}/0?ssl_ca_certs={folder}/ours.crt",
    ],
)
def test_the_index_and_the_broker_refuse_a_certificate_that_does_not_verify(tls, url):
    settings = Settings(redis_url=url.format(**tls))
    with pytest.raises(Unavailable, match=r"not trusted.*ssl_ca_certs"):
        Index(settings).check()
    with (
        make_celery(settings).connection_for_write() as connection,
        pytest.raises(OperationalError, match="CERTIFICATE_VERIFY_FAILED"),
    ):
        connection.ensure_connection(max_retries=0)


@pytest.mark.parametrize(
    "url",
    [
        "rediss://127.0.0.1:{port}/1?ssl_ca_certs={folder}/ours.crt",
        "rediss://localhost:{port}/2?ssl_ca_certs={folder}/ours.crt&ssl_check_hostname=no",
        "rediss://127.0.0.1:{port}/3?ssl_cert_reqs=none&socket_timeout=10",
        "rediss://app:p%40ss%2F@127.0.0.1:{port}?db=4&ssl_ca_certs={folder}/ours.crt",
    ],
)
def test_a_message_reaches_a_server_that_the_url_trusts(tls, url):
    settings = Settings(redis_url=url.format(**tls))
    Index(settings).check()
    wake_worker(make_celery(settings))
    redis = Redis.from_url(url.format(**tls))
    assert [redis.llen(key) for key in redis.scan_iter("*:celery:work")] == [1]


def test_sentinel_is_refused_at_the_start_with_what_to_use_instead(tmp_path):
    address = f"127.0.0.1:{(port := free_port())}"
    (tmp_path / "sentinel.conf").write_text(f"port {port}\n")
    with redis_server(tmp_path, f"redis://{address}", "sentinel.conf", "--sentinel"):
        for scheme, command in (("redis", "worker"), ("sentinel", "worker"), ("redis", "serve")):
            env = environment(
                redis_url=f"{scheme}://{address}",
                blob_url=tmp_path / "blobs",
                work_dir=tmp_path / "work",
                port=free_port(),
            )
            result = everclass(command, env=env)
            assert result.returncode == 1
            assert result.stderr.startswith("error: Redis Sentinel is not supported: set ")


def check_server(folder, flags):
    url = f"redis://127.0.0.1:{(port := free_port())}"
    with redis_server(folder, url, "--port", port, *flags):
        Index(Settings(redis_url=url)).check()


def test_a_cluster_is_refused(tmp_path):
    with pytest.raises(Invalid, match="Cluster is not supported"):
        check_server(tmp_path, ["--cluster-enabled", "yes", "--cluster-port", free_port()])


def test_a_server_from_before_6_2_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(Redis, "info", lambda _: {"redis_version": "6.0.16"})
    with pytest.raises(Invalid, match=r"6\.0\.16 is too old.*6\.2 or later"):
        check_server(tmp_path, [])
    for version in ("6.2.0", "10.0.1"):
        monkeypatch.setattr(Redis, "info", lambda _, version=version: {"redis_version": version})
        check_server(tmp_path, [])


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        ("", None),
        ("--rename-command CONFIG HIDDEN", None),
        ("--appendonly no", "does not persist"),
        ("--appendfsync everysec", "appendfsync always"),
        ("--maxmemory-policy allkeys-lru --rename-command CONFIG HIDDEN", "may evict"),
        ("--rename-command INFO HIDDEN", "check yourself"),
    ],
)
def test_a_server_that_can_lose_data_is_named(tmp_path, caplog, flags, warning):
    check_server(tmp_path, f"--appendonly yes --appendfsync always {flags}".split())
    assert [warning in message for message in caplog.messages] == ([True] if warning else [])
