"""Errors as HTTP responses, in one shape for each protocol."""

from contextlib import suppress
from http import HTTPStatus

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from redis import RedisError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from everclass_core.api.answers import ErrorBody, Problem
from everclass_core.errors import DamagedBlob, EverclassError, Invalid
from everclass_core.index.stores.damage_reports import DamageReports
from everclass_core.index.transactions.connection import redis_unavailable
from everclass_serving.context import context_of
from everclass_serving.open_inference.messages import InferenceError

HANDLED = (EverclassError, RedisError, RequestValidationError, HTTPException, ClientDisconnect)

_EXTRA_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class BodyRefused(HTTPException):
    """Carries an error past FastAPI, which turns any other from reading a body into a 400."""

    def __init__(self, error: EverclassError) -> None:
        super().__init__(error.status)
        self.error = error


def error_response(path: str, error: EverclassError) -> JSONResponse:
    if path.startswith("/v2"):
        content = InferenceError(error=error.message, code=error.code).model_dump()
    else:
        content = ErrorBody(error=Problem(code=error.code, message=error.message)).model_dump()
        content["error"] |= error.details
    return JSONResponse(content, error.status, _EXTRA_HEADERS.get(error.status))


async def handle_error(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, DamagedBlob):
        with suppress(RedisError):  # a worker's hourly inspection finds it too
            reports = DamageReports(context_of(request.scope).index)
            await run_in_threadpool(reports.add, [error.digest])
    response = error_response(request.scope["path"], _explained(error))
    response.headers.update(getattr(error, "headers", None) or {})
    return response


def _explained(error: Exception) -> EverclassError:
    match error:
        case EverclassError():
            return error
        case BodyRefused():
            return error.error
        case RedisError():
            return redis_unavailable(error)
        case RequestValidationError():
            faults = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
            return Invalid("bad_request", f"Fix {faults}.")
        case HTTPException():
            message = f"{error.detail}: /openapi.json lists the routes and their methods."
            explained = EverclassError(HTTPStatus(error.status_code).name.lower(), message)
            explained.status = error.status_code
            return explained
    return EverclassError("disconnected", "The request was cut short: send it again.")
