import base64
import hashlib
import hmac
import json
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from pydantic import ValidationError

from everclass_core.classifiers.registry import Classifiers
from everclass_core.maintenance.backup import back_up
from everclass_core.maintenance.restore import restore
from everclass_core.settings import Settings
from everclass_training.worker.upkeep import webhook
from tests.support.lanes import Lanes
from tests.support.losses import empty_redis
from tests.support.processes import eventually

KEY = b"twenty-four bytes of key"


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.posts.append((self.path, self.headers, body))
            self.send_response(server.statuses.pop(0) if server.statuses else 204)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.statuses = [], []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def sender(lanes, settings, index, receiver):
    """A new one each time, as after a restart."""
    url, secret = (
        f"http://127.0.0.1:{receiver.server_port}/hook",
        f"whsec_{base64.b64encode(KEY).decode()}",
    )
    own = Settings(**dict(settings) | {"webhook_url": url, "webhook_secret": secret})
    webhook.WebhookSender(own, index).send_due()
    return lambda: webhook.WebhookSender(own, index)


def test_live_versions_and_ended_jobs_are_posted_signed_and_once(lanes, receiver, sender):
    lanes.learn(blue=8)
    for _ in range(2):
        sender().send_due()
    told = [json.loads(body) for _, _, body in receiver.posts]
    assert [
        (each["type"], each["data"].get("version"), each["data"].get("state")) for each in told
    ] == [
        ("version.live", 3, None),
        ("job.ended", None, "succeeded"),
        ("version.live", 4, None),
    ]
    for _, headers, body in receiver.posts:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        signature = base64.b64encode(hmac.digest(KEY, signed, hashlib.sha256)).decode()
        assert headers["webhook-signature"] == f"v1,{signature}"


def test_a_failed_post_is_tried_again_and_no_redirect_is_followed(lanes, receiver, sender):
    receiver.statuses += [500, 307]
    lanes.upload(blue=8)
    lanes.quick()
    eventually(lambda: sender().send_due() or len(receiver.posts) == 3)
    assert len({(path, headers["webhook-id"], body) for path, headers, body in receiver.posts}) == 1


def test_a_post_is_given_up_in_the_end(lanes, receiver, sender, monkeypatch):
    lanes.upload(blue=8)
    lanes.quick()
    with monkeypatch.context() as patches:
        patches.setattr(webhook, "GIVE_UP_AFTER", timedelta(0))
        sender().send_due()
    sender().send_due()
    assert receiver.posts == []


@pytest.mark.parametrize("secret", [None, "hunter2", "whsec_c2hvcnQ="])
def test_a_webhook_needs_a_proper_secret(secret):
    with pytest.raises(ValidationError, match="whsec_"):
        Settings(webhook_url="http://127.0.0.1/hook", webhook_secret=secret)


def test_a_restore_posts_no_old_event(lanes, settings, receiver, sender, tmp_path):
    lanes.learn(blue=8)
    back_up(lanes.blobs, place := str(tmp_path / "backup"), lambda *_: None)
    empty_redis(settings)
    sender().send_due()
    restore(lanes.blobs, place, lambda *_: None)
    sender().send_due()
    assert receiver.posts == []

    lanes.upload(yellow=8)
    lanes.quick()
    sender().send_due()
    assert [json.loads(body)["type"] for _, _, body in receiver.posts] == ["version.live"]


def test_a_new_classifiers_first_events_are_posted_under_its_name(settings, receiver):
    url = f"http://127.0.0.1:{receiver.server_port}/hook"
    hook = {"webhook_url": url, "webhook_secret": f"whsec_{base64.b64encode(KEY).decode()}"}
    classifiers = Classifiers(Settings(**dict(settings) | hook))
    own = classifiers.settings_of(classifiers.create(f"leaves-{settings.namespace}"))
    (lanes := Lanes(own)).learn(red=4, green=4)
    webhook.WebhookSender(own, lanes.index).send_due()
    named = [json.loads(body)["data"]["classifier"] for _, _, body in receiver.posts]
    assert named == [own.namespace] * 3
