"""The HTTP API: its routes, and the middleware around them."""

from typing import Any

from fastapi import Depends, FastAPI
from fastapi.middleware import Middleware
from fastapi.middleware.cors import CORSMiddleware
from pydantic import BaseModel

from everclass_core.api.answers import ErrorBody
from everclass_core.release import VERSION
from everclass_core.settings import Settings
from everclass_serving.http import problems
from everclass_serving.http.access import AccessControl, allowed_origins
from everclass_serving.http.addressing import FindClassifier, NameClassifier
from everclass_serving.http.admission import Admission
from everclass_serving.http.openapi import for_generators
from everclass_serving.http.request_log import RequestLog
from everclass_serving.http.siblings import WaitForSiblings
from everclass_serving.http.validation import StrictJson, refuse_unknown
from everclass_serving.open_inference.messages import InferenceError
from everclass_serving.routes import console, health, keyed, open_inference


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        return for_generators(super().openapi())


def create_api(settings: Settings) -> FastAPI:
    """The application. The service sets its `state.hub` before the first request."""
    middleware = [  # from the outside in
        Middleware(NameClassifier, settings.namespace),
        Middleware(RequestLog),
        *_cors(settings),
        Middleware(AccessControl, settings),
        Middleware(FindClassifier),
        Middleware(Admission, settings),
        Middleware(StrictJson),
        Middleware(WaitForSiblings),
    ]
    # No /docs: that page loads its scripts from a CDN.
    api = _Api(
        title="Everclass", version=VERSION, docs_url=None, redoc_url=None, middleware=middleware
    )
    # Routes are tried in turn, so those that classify come first.
    for routers, prefix, error in (
        (keyed.CLASSIFYING, "/v1", ErrorBody),
        ([open_inference.router], "", InferenceError),
        (keyed.MANAGING, "/v1", ErrorBody),
    ):
        for router in routers:
            api.include_router(
                router,
                prefix=prefix,
                dependencies=[Depends(refuse_unknown)],
                responses=_errors(error),
            )
    api.include_router(health.router)
    api.include_router(open_inference.probes, responses=_errors(InferenceError))
    api.include_router(console.router)
    for kind in problems.HANDLED:
        api.add_exception_handler(kind, problems.handle_error)
    return api


def _cors(settings: Settings) -> list[Middleware]:
    if not (origins := allowed_origins(settings)):
        return []
    return [
        Middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["*"],
            allow_private_network=True,
        )
    ]


def _errors(model: type[BaseModel]) -> dict[int | str, dict[str, Any]]:
    return {
        "4XX": {"model": model, "description": "The message says what to change."},
        "503": {"model": model, "description": "Not possible now; the message says why."},
    }
