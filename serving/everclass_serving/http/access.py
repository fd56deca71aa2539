"""Who may ask for what. It is decided from the path and the headers, before any body is read."""

import functools
import hmac
import ipaddress
from urllib.parse import urlsplit

from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from everclass_core.errors import EverclassError, Forbidden, Unauthorized, Unavailable
from everclass_core.index.actions.keys import PREFIX
from everclass_core.settings import Settings
from everclass_serving.http.keyring import Keyring
from everclass_serving.http.problems import error_response
from everclass_serving.http.roles import CALLER, Caller, Need, role_needed

_PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".svc")


def keyring_of(scope: Scope) -> Keyring:
    keyring: Keyring = scope["app"].state.hub.keyring
    return keyring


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
        # The classify key was given out for one classifier, and reaches no other.
        self._from_settings = (
            (settings.api_key, Caller("EVERCLASS_API_KEY", "manage")),
            (
                settings.classify_key,
                Caller("EVERCLASS_CLASSIFY_KEY", "feedback", [settings.namespace]),
            ),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            needed = role_needed(scope["method"], scope["path"])
            if needed == "anyone" and scope["path"].startswith("/v2/models/"):
                # A stranger's probe must not tell which other classifiers there are.
                needed = needed if scope["classifier"] == self._settings.namespace else "classify"
            try:
                caller = await self._identify(scope, needed)
                caller.require(needed, scope["classifier"])
                scope[CALLER] = caller
            except EverclassError as error:
                app = error_response(scope["path"], error)
        await app(scope, receive, send)

    async def _identify(self, scope: Scope, needed: Need) -> Caller:
        if needed == "anyone" and scope["path"] != "/metrics":
            return Caller()
        headers, settings = Headers(scope=scope), self._settings
        if caller := await self._holder_of(scope, headers):
            return caller
        if settings.api_key is None:
            if needed != "anyone":
                self._refuse_other_origins(headers)
            if not settings.no_auth:
                _refuse_other_hosts(scope, headers)
            return Caller(role="manage")
        if needed != "anyone":
            message = "Send the service's EVERCLASS_API_KEY as `Authorization: Bearer KEY`"
            message += ", or a key that was made for you."
            raise Unauthorized("unauthorized", message)
        if not _is_private(_host_name(headers.get("host", ""))):
            message = "Under a public host name the metrics need a key: send one, or scrape by IP."
            raise Forbidden("other_host", message)
        return Caller()

    async def _holder_of(self, scope: Scope, headers: Headers) -> Caller | None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        token = token.strip()
        for secret, caller in self._from_settings:
            if _matches(token, secret):
                return caller
        if not token.startswith(PREFIX):
            return None
        if key := await keyring_of(scope).find(token):
            return Caller(key.name, key.role, key.classifiers)
        if not keyring_of(scope).was_read:
            raise Unavailable("not_ready", "The keys cannot be read yet: check Redis.")
        raise Unauthorized("unauthorized", "This key is revoked or mistyped: ask for another.")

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


def _matches(token: str, key: SecretStr | None) -> bool:
    return key is not None and hmac.compare_digest(token.encode(), key.get_secret_value().encode())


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
