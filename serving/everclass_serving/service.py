"""The BentoML service."""

import gc
import os
import resource
import signal
from contextlib import suppress
from pathlib import Path

import bentoml
from starlette.types import ASGIApp, Receive, Scope, Send
from threadpoolctl import threadpool_limits
from uvicorn.config import HTTP_PROTOCOLS

from everclass_core.api.answers import Classification
from everclass_core.process.lifetime import when_orphaned
from everclass_core.process.logs import configure_logs
from everclass_core.settings import load_settings
from everclass_serving.bentoml_private import with_outermost_middleware
from everclass_serving.http.app import create_api
from everclass_serving.hub import Hub
from everclass_serving.launch import PARENT_PID_VARIABLE

settings = load_settings()
api = create_api(settings)
# BentoML passes uvicorn no choice of protocol, and imports this module before it starts uvicorn.
HTTP_PROTOCOLS["auto"] = "everclass_serving.http.protocol:HttpProtocol"


class ApiFirst:
    """Hands the API its requests before BentoML's middleware and router see them.

    BentoML would answer /v1/classify itself, by fetching any URL in a text field and with a 500
    for a bad image, would answer unknown /v1 paths in an error format of its own, and has its
    own page at /. Its timeout must be passed by too: a short one would cut off uploads, and a long
    one fills memory, because each request's timer is kept until it expires.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"] if scope["type"] == "http" else ""
        ours = path in ("/", "/v2") or path.startswith(
            ("/v1/", "/v2/", "/classifiers/", "/console/", "/livez", "/readyz", "/metrics")
        )
        await (api if ours else self._app)(scope, receive, send)


@bentoml.service(
    name="everclass",
    workers=settings.service_processes,
    service_class=with_outermost_middleware(ApiFirst),
    metrics={"enabled": False},  # its own add series for every path ever asked for
    logging={"access": {"enabled": False}},
)
@bentoml.asgi_app(api)
class Everclass:
    """An image classifier that keeps serving while it learns new classes."""

    def __init__(self) -> None:
        if parent := os.environ.get(PARENT_PID_VARIABLE):
            when_orphaned(int(parent), lambda: os.kill(os.getpid(), signal.SIGKILL))
        configure_logs(settings)
        with suppress(
            ValueError, OSError
        ):  # or a thousand idle connections would shut out the rest
            _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        # BLAS's threads would spin after each batch's head, on the cores that decode and run it.
        threadpool_limits(1, "blas")
        # A full collection would otherwise walk every module, and stop all requests meanwhile.
        gc.collect()
        gc.freeze()
        api.state.hub = self._hub = Hub(settings)
        api.state.keyring = self._hub.keyring
        self._hub.start()

    @bentoml.on_shutdown
    def stop(self) -> None:
        self._hub.stop()

    @bentoml.api(route="/v1/classify")
    async def classify(self, files: list[Path], top_k: int = 5) -> Classification:
        """Classify images, in the order sent."""
        # Declaring this tells BentoML's client of the route. The body runs for callers within
        # the process; over HTTP, `ApiFirst` answers.
        images = [(file.name, file.read_bytes()) for file in files]
        return await self._hub.default.classifier.classify(images, top_k)
