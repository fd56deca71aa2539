"""The API on a real socket, but in the test's process: it starts at once, and can be patched."""

import uuid
from contextlib import contextmanager

import httpx

from everclass import Client
from everclass_core.blobs.store import Store
from everclass_core.index.transactions.index import Index
from everclass_core.settings import Settings
from everclass_serving.hub import Hub
from tests.support.processes import free_port
from tests.support.quick_server import quick_api, running
from tests.support.state import publish_next, upload


@contextmanager
def http_of_own_service(settings, **changes):
    """Plain HTTP to a service whose hand-made version 1 knows red, green and blue."""
    publish_colours(settings)
    with (
        client_of_own_service(settings, **changes) as client,
        httpx.Client(base_url=client.url, timeout=120) as http,
    ):
        http.context = client.context
        yield http


def publish_colours(settings, colours=("red", "green", "blue")):
    """Makes a hand-made version 1 live, with no worker."""
    index, blobs = Index(settings), Store(settings)
    blobs.verify()  # stamps it while it is empty, since the made-up images never reach it
    upload(index, dict.fromkeys(colours, 5))
    publish_next(index, blobs)


def own_settings(redis_server, folder, **more):
    """As the fixture `settings`, for a service that a whole module shares."""
    return Settings(
        redis_url=redis_server.url,
        namespace=uuid.uuid4().hex,
        blob_url=str(folder / "blobs"),
        work_dir=folder / "work",
        **more,
    )


@contextmanager
def client_of_own_service(settings, **changes):
    settings = settings.model_copy(update=changes)
    api, port = quick_api(settings), free_port()
    hub = api.state.hub = Hub(settings)
    api.state.keyring = hub.keyring
    hub.start()
    try:
        with running(api, port), Client(f"http://127.0.0.1:{port}") as client:
            client.context = hub.default
            yield client
    finally:
        hub.stop()
