"""Gives each request an id, a place in the metrics and, unless it only polls, a line in the log."""

import logging
import re
import time
import uuid

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from everclass_core.process.logs import log_context
from everclass_serving.context import CONTEXT

log = logging.getLogger(__name__)

_ID_HEADER = "X-Request-Id"
_USABLE_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)


class RequestLog:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        given = Headers(scope=scope).get(_ID_HEADER, "")
        request_id = given if _USABLE_ID.fullmatch(given) else uuid.uuid4().hex
        started, status = time.perf_counter(), 500

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message)[_ID_HEADER] = request_id
            await send(message)

        name, default = scope["classifier"][:64], scope["app"].state.hub.default
        about = {} if name == default.name else {"classifier": name}
        with log_context(request_id=request_id, **about):
            try:
                await self._app(scope, receive, send_with_id)
            except Exception:
                log.exception("The request failed")
                raise
            finally:
                seconds, route = time.perf_counter() - started, _route_of(scope, status)
                context = scope.get(CONTEXT) or default
                context.metrics.note_request(route, status, seconds)
                if scope["method"] != "GET" or status >= 400:
                    with log_context(status=status, seconds=round(seconds, 4)):
                        log.info("%s", route)


def _route_of(scope: Scope, status: int) -> str:
    """The method and the path's template, so that made-up URLs add no series."""
    if "endpoint" not in scope or status == 405:
        return "other"
    template = scope["route"].path
    prefix = "/v1" if scope["path"].startswith("/v1/") and not template.startswith("/v1/") else ""
    return f"{scope['method']} {prefix}{template}"
