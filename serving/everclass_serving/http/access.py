"""Who may ask for what. It is decided from the path and the headers, before any body is read."""

import functools
import hmac
import ipaddress
import re
from typing import Literal
from urllib.parse import urlsplit

from fastapi.requests import HTTPConnection
from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from everclass_core.errors import EverclassError, Forbidden, Unauthorized
from everclass_core.settings import Settings
from everclass_serving.http.problems import error_response

Role = Literal["anyone", "classify", "manage"]

_ROLE = "everclass.role"
_FOR_ANYONE = re.compile(
    r"/|/console/.*|/livez|/readyz|/metrics|/openapi\.json"
    r"|/v2/health/.*|/v2/models/[^/]+(/versions/[^/]+)?/ready"
)
_FOR_CLASSIFYING = re.compile(r"/v1/(classify|feedback|console/thumbnail)/?|/v2(/.*)?")
_PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".svc")


def role_needed(path: str) -> Role:
    if _FOR_ANYONE.fullmatch(path):
        return "anyone"
    return "classify" if _FOR_CLASSIFYING.fullmatch(path) else "manage"


def role_of(request: HTTPConnection) -> Role:
    role: Role = request.scope[_ROLE]
    return role


def is_manager(request: HTTPConnection) -> bool:
    """Whether the caller holds more than the classify key."""
    return role_of(request) == "manage"


def allowed_origins(settings: Settings) -> set[str]:
    """The origins of EVERCLASS_ALLOWED_ORIGINS, as browsers spell them."""
    origins = (
        each.rstrip("/") for each in settings.allowed_origins.lower().replace(",", " ").split()
    )
    return {
        each.removesuffix(":443" if each.startswith("https:") else ":80") for each in origins
    } - {"*", "null"}


class AccessControl:
    """Middleware that refuses a caller who lacks the role that the path needs."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings
        self._origins = allowed_origins(settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            try:
                scope[_ROLE] = self._admit(scope, Headers(scope=scope))
            except EverclassError as error:
                app = error_response(scope["path"], error)
        await app(scope, receive, send)

    def _admit(self, scope: Scope, headers: Headers) -> Role:
        settings, needed = self._settings, role_needed(scope["path"])
        if needed == "anyone" and scope["path"] != "/metrics":
            return "anyone"
        if settings.api_key is None:
            if needed != "anyone":
                self._refuse_other_origins(headers)
            if not settings.no_auth:
                _refuse_other_hosts(scope, headers)
            return "manage"
        if _holds(headers, settings.api_key):
            return "manage"
        if _holds(headers, settings.classify_key):
            if needed == "manage":
                message = "This key may only classify and give feedback: use the managing key."
                raise Forbidden("classify_only", message)
            return "classify"
        if needed != "anyone":
            message = "Send the service's EVERCLASS_API_KEY as `Authorization: Bearer KEY`."
            raise Unauthorized("unauthorized", message)
        if not _is_private(_host_name(headers.get("host", ""))):
            message = "Under a public host name the metrics need a key: send one, or scrape by IP."
            raise Forbidden("other_host", message)
        return "anyone"

    def _refuse_other_origins(self, headers: Headers) -> None:
        """Refuses foreign pages, which a browser lets post a form to localhost."""
        origin, site = headers.get("origin"), headers.get("sec-fetch-site")
        # Sec-Fetch-Site first, because behind a proxy the Host header need not be the page's.
        if site is None:
            foreign = origin is not None and origin.partition("://")[2] != headers.get("host")
        else:
            foreign = site not in ("same-origin", "none")
        if foreign and origin not in self._origins:
            raise Forbidden(
                "other_origin",
                "This page's origin may not use the service: add it to EVERCLASS_ALLOWED_ORIGINS.",
            )


def _holds(headers: Headers, key: SecretStr | None) -> bool:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if key is None or scheme.lower() != "bearer":
        return False
    return hmac.compare_digest(token.strip().encode(), key.get_secret_value().encode())


def _refuse_other_hosts(scope: Scope, headers: Headers) -> None:
    """Checks the socket, as `bentoml serve` listens everywhere, and the name, against rebinding."""
    address, _ = scope.get("server") or ("localhost", None)
    if not (_is_local(address) and _is_local(_host_name(headers.get("host", "localhost")))):
        raise Forbidden(
            "no_api_key",
            "Without a key, this service answers only as localhost: set EVERCLASS_API_KEY on it, "
            "or EVERCLASS_NO_AUTH=true.",
        )


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


@functools.lru_cache(maxsize=16)
def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def _is_private(host: str) -> bool:
    """Whether it is an address, or a name that no stranger's DNS can point here."""
    try:
        return bool(ipaddress.ip_address(host))
    except ValueError:
        return bool(host) and ("." not in host or host.endswith(_PRIVATE_DOMAINS))
