"""Who may ask for what."""

import hmac
import ipaddress
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import SecretStr

from everclass_core.errors import Forbidden, Unauthorized
from everclass_serving.context import Ctx

_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


async def may_classify(request: Request, context: Ctx, bearer: _Bearer) -> None:
    if not _matches(bearer, context.settings.classify_key):
        await may_manage(request, context, bearer)


async def may_manage(request: Request, context: Ctx, bearer: _Bearer) -> None:
    settings = context.settings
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


def _refuse_other_origins(request: Request) -> None:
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


def _refuse_other_hosts(request: Request) -> None:
    """By socket, as `bentoml serve` listens everywhere; and by name, against DNS rebinding."""
    try:
        name = urlsplit(f"//{request.headers.get('host', 'localhost')}").hostname or ""
    except ValueError:
        name = ""
    address, _ = request.scope.get("server") or ("localhost", None)
    if not (_is_local(name) and _is_local(address)):
        raise Forbidden(
            "no_api_key",
            "Without a key, this service answers only as localhost: set EVERCLASS_API_KEY on it, "
            "or EVERCLASS_NO_AUTH=true.",
        )


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
