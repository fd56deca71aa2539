"""The blob store on SeaweedFS. A proxy before it adds what only a busy or distant store does."""

import json
import os
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import psutil
import pytest

from everclass_core.blobs.files import Blobs, digest_of, open_backup
from everclass_core.errors import DamagedBlob, Invalid, Unavailable
from everclass_core.process.budget import Budget
from everclass_serving.uploads.storing import Writer
from tests.support.compose import Cluster, compose_config
from tests.support.processes import eventually, free_port, kill_tree

pytestmark = pytest.mark.deployment

SECRET = "an-s3-secret"
# Only an administrator's first write makes a bucket.
USERS = {"admin": ["Admin"], "user": ["Read", "Write", "List"], "reader": ["Read"]}


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("seaweed"), free_port()
    identities = [
        {"name": name, "credentials": [{"accessKey": name, "secretKey": SECRET}], "actions": may}
        for name, may in USERS.items()
    ]
    (folder / "users.json").write_text(json.dumps({"identities": identities}))
    ports = ["master.port", "volume.port", "filer.port"]
    ports += [f"{part}.port.grpc" for part in ("master", "volume", "filer", "s3")]
    command = ["weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    command += ["-volume.max=0", "-master.volumeSizeLimitMB=64", "-s3.port.iceberg=0"]
    command += [f"-s3.config={folder}/users.json", f"-s3.port={port}"]
    process = subprocess.Popen([*command, *(f"-{name}={free_port()}" for name in ports)])
    try:
        eventually(lambda: httpx.get(f"http://127.0.0.1:{port}/healthz").is_success)
        yield f"http://127.0.0.1:{port}"
    finally:
        kill_tree(process)


@pytest.fixture
def store(seaweed, monkeypatch, request):
    def open_as(user, bucket="photos", endpoint=seaweed, secret=SECRET):
        monkeypatch.setenv("AWS_ENDPOINT", endpoint)
        monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
        monkeypatch.setenv("AWS_REGION", "us-east-1")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", user)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)
        return Blobs(f"s3://{bucket}", request.node.originalname)

    open_as("admin").put(b"first")
    return open_as


@contextmanager
def proxy(upstream, interfere):
    """`interfere` takes a method and a call that gets the store's reply, and gives a reply."""

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = http.build_request(
                self.command, self.path, headers=dict(self.headers), content=body
            )
            reply = interfere(self.command, lambda: http.send(request))
            self.send_response(reply.status_code)
            for name in {"etag", "last-modified"} & set(reply.headers):
                self.send_header(name, reply.headers[name])
            self.send_header("Content-Length", str(len(reply.content)))
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_PUT = do_POST = do_DELETE = relay

    with (
        httpx.Client(base_url=upstream, timeout=60) as http,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
    ):
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def s3_error(status, code):
    return httpx.Response(status, text=f"<Error><Code>{code}</Code></Error>")


def test_a_store_that_asks_to_slow_down_is_waited_for(store, seaweed):
    refused = []

    def throttle(method, forward):
        if method == "PUT" and (not refused or time.monotonic() < refused[0] + 3):
            refused.append(time.monotonic())
            return s3_error(503, "SlowDown")
        return forward()

    with proxy(seaweed, throttle) as endpoint:
        digest = store("user", endpoint=endpoint).put(b"patience")
    assert 2 <= len(refused) <= 16
    assert store("user").get(digest) == b"patience"


def test_a_missing_bucket_is_named_and_is_not_taken_for_lost_blobs(store):
    blobs, digest = store("user", bucket="misspelt"), digest_of(b"first")
    for action in (lambda: blobs.put(b"new"), lambda: blobs.find(digest), blobs.digests):
        with pytest.raises(Unavailable, match=r"bucket does not exist.*misspelt"):
            action()
    with pytest.raises(DamagedBlob):
        store("user").get(digest_of(b"never stored"))


def test_writing_needs_no_right_to_list(store, seaweed):
    def as_amazon_does(_, forward):
        return s3_error(403, "AccessDenied") if (reply := forward()).status_code == 404 else reply

    with proxy(seaweed, as_amazon_does) as endpoint:
        blobs = store("user", endpoint=endpoint)
        assert blobs.get(blobs.put(b"unlisted")) == b"unlisted"
        with pytest.raises(Unavailable, match="s3:ListBucket"):
            blobs.find(digest_of(b"never stored"))


def test_deleting_needs_no_bulk_delete(store, seaweed):
    def as_google_does(method, forward):
        return s3_error(400, "NotImplemented") if method == "POST" else forward()

    with proxy(seaweed, as_google_does) as endpoint:
        blobs = store("user", endpoint=endpoint)
        for digest in (blobs.put(b"brief"), digest_of(b"never stored")):
            blobs.delete(digest)
        assert blobs.digests() == {digest_of(b"first")}


def test_a_backups_own_variables_replace_all_of_the_stores(store, seaweed, monkeypatch):
    with proxy(seaweed, lambda *_: s3_error(400, "WrongEndpoint")) as endpoint:
        store("reader", endpoint=endpoint, secret="the store's")
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", endpoint)
        monkeypatch.setenv("AWS_SESSION_TOKEN", "the store's")
        monkeypatch.setenv("BACKUP_AWS_ENDPOINT", seaweed)
        monkeypatch.setenv("BACKUP_AWS_ALLOW_HTTP", "true")
        monkeypatch.setenv("BACKUP_AWS_ACCESS_KEY_ID", "user")
        monkeypatch.setenv("BACKUP_AWS_SECRET_ACCESS_KEY", SECRET)
        before = dict(os.environ)
        backup = open_backup("s3://photos", "backup")
        assert backup.get(backup.put(b"elsewhere")) == b"elsewhere"
        assert dict(os.environ) == before

    monkeypatch.setenv("BACKUP_AWS_ACCESS_KEY_ID", "")
    with pytest.raises(Invalid, match="Set BACKUP_AWS_ACCESS_KEY_ID"):
        open_backup("s3://photos", "backup")


def test_a_refusal_names_the_rights_that_are_needed(store):
    reader, stranger = store("reader"), store("user", secret="mistyped")
    for action in (lambda: reader.put(b"new"), reader.digests, lambda: stranger.put(b"new")):
        with pytest.raises(Unavailable, match=r"denied access.*s3:PutObject.*s3:ListBucket"):
            action()


def write_as_an_upload_does(blobs, contents):
    with Writer(blobs, Budget(2**20)) as writer:
        return [writer.put(len(data), lambda data=data: data) for data in contents]


def test_transfers_go_several_at_once(store, seaweed):
    together, contents = threading.Barrier(4, timeout=30), [b"%d" % n for n in range(24)]

    def only_in_fours(_, forward):
        if (reply := forward()).is_success:
            together.wait()
        return reply

    with proxy(seaweed, only_in_fours) as endpoint:
        blobs = store("user", endpoint=endpoint)
        digests = write_as_an_upload_does(blobs, contents)
        assert list(blobs.get_many(digests)) == contents
    assert not together.broken


@pytest.mark.parametrize("count", [1, 30])
def test_a_background_transfer_that_fails_is_reported(store, count):
    blobs = store("reader")
    with pytest.raises(Unavailable, match="denied access"):
        write_as_an_upload_does(blobs, [b"%d" % n for n in range(count)])
    with pytest.raises(DamagedBlob):
        list(blobs.get_many([digest_of(b"never stored")] + [digest_of(b"first")] * count))


def unwritten(file):
    """Whether some of it is still only in memory, with no place on the disk yet."""
    filefrag = shutil.which("filefrag", path=f"{os.environ['PATH']}:/usr/sbin")
    report = subprocess.run([filefrag, "-v", file], capture_output=True, text=True)
    return "delalloc" in report.stdout


def test_composes_store_has_a_blob_on_disk_before_it_answers(tmp_path, monkeypatch):
    (tmp_path / "probe").write_bytes(bytes(10_000))
    if not unwritten(tmp_path / "probe"):
        pytest.skip("this file system does not show what is still unwritten")
    services = compose_config("docker-compose.yml")
    assert services["s3"]["depends_on"]["s3-sync"]["condition"] == "service_completed_successfully"
    assert services["s3"]["volumes"] == services["s3-sync"]["volumes"]

    with Cluster(tmp_path) as cluster:
        cluster.start_storage()
        for name, value in cluster.environment("worker").items():
            if name.startswith("AWS_"):
                monkeypatch.setenv(name, value)
        data = tmp_path / "s3"

        def at_risk_after_writing(bucket):
            for _ in range(8):
                Blobs(f"s3://{bucket}", "test").put(os.urandom(100_000))
            return {each.suffix for each in data.rglob("*") if each.is_file() and unwritten(each)}

        assert at_risk_after_writing("everclass") >= {".dat"}
        subprocess.run(
            [word.replace("/data", str(data)) for word in services["s3-sync"]["command"]]
        )
        assert at_risk_after_writing("everclass") == set()
        assert at_risk_after_writing("in-new-files") == set()


def test_composes_store_stops_within_its_grace_period(tmp_path):
    assert compose_config("docker-compose.yml")["s3"]["stop_grace_period"] == "1m0s"
    with Cluster(tmp_path) as cluster:
        cluster.start_storage()
        children = psutil.Process().children()
        (weed,) = (each for each in children if f"-dir={tmp_path}/s3" in each.cmdline())
        weed.terminate()
        assert weed.wait(timeout=60) == 0
