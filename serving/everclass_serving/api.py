"""The HTTP API: its routes, its key, and one shape for every error."""

import hmac
from http import HTTPStatus
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from redis import RedisError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from everclass_core.api import ErrorBody, Problem
from everclass_core.errors import EverclassError, Invalid, Unauthorized
from everclass_core.index.connection import redis_unavailable
from everclass_serving.context import Ctx
from everclass_serving.routes import (
    batches,
    classes,
    classify,
    console,
    control,
    feedback,
    health,
    images,
    jobs,
    models,
)

_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]

_EXTRA_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


async def _require_key(context: Ctx, bearer: _Bearer) -> None:
    if (key := context.settings.api_key) is None:
        return
    given = bearer.credentials if bearer else ""
    if not hmac.compare_digest(given.encode(), key.get_secret_value().encode()):
        raise Unauthorized(
            "unauthorized", "Send the service's EVERCLASS_API_KEY as `Authorization: Bearer KEY`."
        )


def create_api() -> FastAPI:
    """The service sets `state.context` before the first request."""
    # No /docs: that page loads its scripts from a CDN.
    api = FastAPI(title="Everclass", version=version("everclass"), docs_url=None, redoc_url=None)
    errors: dict[int | str, dict[str, Any]] = {
        "4XX": {"model": ErrorBody, "description": "The message says what to change."},
        "503": {"model": ErrorBody, "description": "Not possible now; the message says why."},
    }
    for router in (
        classify.router,
        batches.router,
        jobs.router,
        models.router,
        classes.router,
        images.router,
        feedback.router,
        control.router,
        health.status_router,
    ):
        api.include_router(
            router, prefix="/v1", dependencies=[Depends(_require_key)], responses=errors
        )
    api.include_router(health.router)
    api.include_router(console.router)
    for kind in (
        EverclassError,
        RedisError,
        RequestValidationError,
        HTTPException,
        ClientDisconnect,
    ):
        api.add_exception_handler(kind, _answer_error)
    return api


async def _answer_error(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).name.lower()
        message = f"{error.detail}: /openapi.json lists the routes and their methods."
        return _problem(error.status_code, code, message, dict(error.headers or {}))
    if isinstance(error, RedisError):
        error = redis_unavailable(error)
    elif isinstance(error, RequestValidationError):
        faults = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
        error = Invalid("bad_request", f"Fix {faults}.")
    if not isinstance(error, EverclassError):
        error = EverclassError("disconnected", "The request was cut short: send it again.")
    return _problem(error.status, error.code, error.message, _EXTRA_HEADERS.get(error.status, {}))


def _problem(status: int, code: str, message: str, headers: dict[str, str]) -> JSONResponse:
    body = ErrorBody(error=Problem(code=code, message=message))
    return JSONResponse(body.model_dump(), status, headers)
