"""Which classifier a request is for. Its API is the default one's, under `/classifiers/NAME`."""

import re
from urllib.parse import quote, urlsplit

from redis import RedisError
from starlette.datastructures import MutableHeaders
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from everclass_core.errors import EverclassError
from everclass_core.index.transactions.connection import redis_unavailable
from everclass_serving.context import CONTEXT
from everclass_serving.http.problems import error_response
from everclass_serving.open_inference.messages import MODEL

_PREFIX = re.compile(r"/classifiers/([^/]+)(.*)", re.DOTALL)
_MODEL = re.compile(r"/v2/models/([^/]+)")
# These need no key and say nothing of a classifier, so they must not tell whether it exists.
_OF_THE_SERVICE = re.compile(
    r"/|/console/.*|/livez|/readyz|/metrics|/openapi\.json|/v2/health/.*|/v2/?"
)


class NameClassifier:
    """Middleware that strips the prefix, and leaves the name in `scope["classifier"]`.

    It looks nothing up, so that a caller is refused before a 404 can tell which names exist.
    """

    def __init__(self, app: ASGIApp, default: str) -> None:
        self._app = app
        self._default = default

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
        elif not (prefixed := _PREFIX.fullmatch(scope["path"])):
            model = _MODEL.match(scope["path"])
            scope["classifier"] = model[1] if model and model[1] != MODEL else self._default
            await self._app(scope, receive, send)
        elif not prefixed[2]:  # the console's links are relative
            await RedirectResponse(f"./{quote(prefixed[1])}/")(scope, receive, send)
        else:
            scope["classifier"], scope["path"] = prefixed.groups()
            await self._app(scope, receive, _keeping(f"/classifiers/{quote(prefixed[1])}", send))


def _keeping(prefix: str, send: Send) -> Send:
    """Puts the prefix back into a Location, which would otherwise lead to another classifier."""

    async def send_with_prefix(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            if (url := urlsplit(headers.get("location", ""))).path.startswith("/"):
                headers["location"] = url._replace(path=prefix + url.path).geturl()
        await send(message)

    return send_with_prefix


class FindClassifier:
    """Middleware that finds the named classifier for a caller who has been let in."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            hub, of_the_service = scope["app"].state.hub, _OF_THE_SERVICE.fullmatch(scope["path"])
            try:
                scope[CONTEXT] = (
                    hub.default if of_the_service else await hub.find(scope["classifier"])
                )
            except EverclassError as error:
                app = error_response(scope["path"], error)
            except RedisError as error:
                app = error_response(scope["path"], redis_unavailable(error))
        await app(scope, receive, send)
