"""What a receiver can ask of the webhook's sender."""

import base64
import threading
from datetime import timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from redis import Redis

from everclass_core.records.record import utc_now
from everclass_core.settings import Settings
from everclass_training.worker.upkeep.webhook import WebhookSender
from tests.support.processes import eventually


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            server.posts += 1
            self.send_response(server.status)
            self.send_header("Retry-After", server.retry_after)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status, server.retry_after = 0, 204, ""
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def new_sender(lanes, settings, index, receiver):
    """Three notifications are due."""
    secret = f"whsec_{base64.b64encode(bytes(24)).decode()}"
    url = f"http://127.0.0.1:{receiver.server_port}"
    own = Settings(**dict(settings) | {"webhook_url": url, "webhook_secret": secret})
    WebhookSender(own, index).send_due()
    lanes.learn(blue=8)
    return lambda: WebhookSender(own, index)


def test_410_ends_the_posting(receiver, new_sender):
    receiver.status = 410
    new_sender().send_due()
    new_sender().send_due()
    assert receiver.posts == 1


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_holds_back_every_worker(receiver, new_sender, settings, as_date):
    date = format_datetime(utc_now() + timedelta(seconds=600), usegmt=True)
    receiver.status, receiver.retry_after = 429, date if as_date else "600"
    new_sender().send_due()
    new_sender().send_due()
    assert receiver.posts == 1
    with Redis.from_url(settings.redis_url.get_secret_value()) as redis:
        pause = f"{settings.namespace}:webhook:paused"
        assert 500 < redis.ttl(pause) <= 600
        redis.delete(pause)
    receiver.status = 204
    eventually(lambda: new_sender().send_due() or receiver.posts == 4)


def test_a_retry_after_without_meaning_holds_back_nothing(receiver, new_sender):
    receiver.status, receiver.retry_after = 503, "soon"
    new_sender().send_due()
    assert receiver.posts >= 3
