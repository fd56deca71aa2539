"""Who may ask for what."""

import functools
import hmac
import ipaddress
from urllib.parse import urlsplit

from fastapi.requests import HTTPConnection
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import SecretStr

from everclass_core.errors import Forbidden, Unauthorized
from everclass_core.settings import Settings

_CLASSIFY_ONLY = "everclass.classify_only"


class _Guard(HTTPBearer):
    """One dependency that needs no others, since FastAPI solves each anew for every request."""

    def __init__(self, *, classifying: bool) -> None:
        super().__init__(scheme_name="HTTPBearer", auto_error=False)
        self._classifying = classifying

    async def __call__(self, request: HTTPConnection) -> None:
        settings, bearer = request.app.state.context.settings, await super().__call__(request)
        if self._classifying and _matches(bearer, settings.classify_key):
            request.scope[_CLASSIFY_ONLY] = True
        else:
            _require_manager(request, settings, bearer)


may_classify, may_manage = _Guard(classifying=True), _Guard(classifying=False)


def is_manager(request: HTTPConnection) -> bool:
    """Whether a caller who passed the route's guard holds more than the classify key."""
    return _CLASSIFY_ONLY not in request.scope


def _require_manager(
    request: HTTPConnection, settings: Settings, bearer: HTTPAuthorizationCredentials | None
) -> None:
    if settings.api_key is None:
        _refuse_other_origins(request)
        if not settings.no_auth:
            _refuse_other_hosts(request)
    elif _matches(bearer, settings.classify_key):
        raise Forbidden(
            "classify_only", "This key may only classify and give feedback: use the managing key."
        )
    elif not _matches(bearer, settings.api_key):
        raise Unauthorized(
            "unauthorized", "Send the service's EVERCLASS_API_KEY as `Authorization: Bearer KEY`."
        )


def _matches(bearer: HTTPAuthorizationCredentials | None, key: SecretStr | None) -> bool:
    if bearer is None or key is None:
        return False
    return hmac.compare_digest(bearer.credentials.encode(), key.get_secret_value().encode())


def _refuse_other_origins(request: HTTPConnection) -> None:
    """A browser lets any page post a form to localhost. With a key, a page would need that key."""
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    # Sec-Fetch-Site first, because behind a proxy the Host header need not be the page's.
    if site is None:
        foreign = origin is not None and origin.partition("://")[2] != request.headers.get("host")
    else:
        foreign = site not in ("same-origin", "none")
    if foreign:
        raise Forbidden(
            "other_origin",
            "Pages from other origins may not use this service: call it from a server.",
        )


def _refuse_other_hosts(request: HTTPConnection) -> None:
    """By socket, as `bentoml serve` listens everywhere; and by name, against DNS rebinding."""
    address, _ = request.scope.get("server") or ("localhost", None)
    if not _both_local(request.headers.get("host", "localhost"), address):
        raise Forbidden(
            "no_api_key",
            "Without a key, this service answers only as localhost: set EVERCLASS_API_KEY on it, "
            "or EVERCLASS_NO_AUTH=true.",
        )


@functools.lru_cache(maxsize=16)
def _both_local(host_header: str, address: str) -> bool:
    try:
        name = urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        return False
    return _is_local(name) and _is_local(address)


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
