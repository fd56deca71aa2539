"""The HTTP API: its routes, and one shape of error for each protocol."""

from contextlib import suppress
from http import HTTPStatus
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from redis import RedisError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from everclass_core.api import ErrorBody, Problem
from everclass_core.errors import DamagedBlob, EverclassError, Invalid
from everclass_core.index.storage.connection import redis_unavailable
from everclass_core.index.storage.damage_reports import DamageReports
from everclass_core.release import VERSION
from everclass_serving import access, ignoring
from everclass_serving.admission import Admission, Refused
from everclass_serving.observing import Observed
from everclass_serving.open_inference.messages import InferenceError
from everclass_serving.openapi import for_generators
from everclass_serving.routes import (
    console,
    health,
    keyed,
    open_inference,
)
from everclass_serving.siblings import InStep

_EXTRA_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        return for_generators(super().openapi())


def create_api() -> FastAPI:
    """The service sets `state.context` before the first request."""
    # No /docs: that page loads its scripts from a CDN.
    api = _Api(
        title="Everclass",
        description=ignoring.DESCRIPTION,
        version=VERSION,
        docs_url=None,
        redoc_url=None,
    )
    # Routes are tried in turn, so those that classify come first.
    for routers, prefix, guard, error in (
        (keyed.CLASSIFYING, "/v1", access.may_classify, ErrorBody),
        ([open_inference.router], "", access.may_classify, InferenceError),
        (keyed.MANAGING, "/v1", access.may_manage, ErrorBody),
    ):
        for router in routers:
            api.include_router(
                router, prefix=prefix, dependencies=[Depends(guard)], responses=_errors(error)
            )
    for middleware in (InStep, Admission, ignoring.NamingIgnored, Observed):  # from the inside out
        api.add_middleware(middleware)
    api.include_router(health.router)
    api.include_router(open_inference.probes, responses=_errors(InferenceError))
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


def _errors(model: type[BaseModel]) -> dict[int | str, dict[str, Any]]:
    return {
        "4XX": {"model": model, "description": "The message says what to change."},
        "503": {"model": model, "description": "Not possible now; the message says why."},
    }


async def _answer_error(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, Refused):
        error = error.error
    if isinstance(error, DamagedBlob):
        with suppress(RedisError):  # a worker's hourly inspection finds it too
            await run_in_threadpool(
                DamageReports(request.app.state.context.index).add, [error.digest]
            )
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).name.lower()
        message = f"{error.detail}: /openapi.json lists the routes and their methods."
        return _problem(request, error.status_code, code, message, dict(error.headers or {}))
    if isinstance(error, RedisError):
        error = redis_unavailable(error)
    elif isinstance(error, RequestValidationError):
        faults = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
        error = Invalid("bad_request", f"Fix {faults}.")
    if not isinstance(error, EverclassError):
        error = EverclassError("disconnected", "The request was cut short: send it again.")
    headers = _EXTRA_HEADERS.get(error.status, {})
    return _problem(request, error.status, error.code, error.message, headers)


def _problem(
    request: Request, status: int, code: str, message: str, headers: dict[str, str]
) -> JSONResponse:
    body: BaseModel = ErrorBody(error=Problem(code=code, message=message))
    if request.scope["path"].startswith(open_inference.PREFIX):
        body = InferenceError(error=message, code=code)
    return JSONResponse(body.model_dump(), status, headers)
