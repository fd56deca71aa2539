"""Requests to the service, and its errors as exceptions."""

import getpass
import os
import re
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import ValidationError

from everclass_core.api.answers import (
    ErrorBody,
    Page,
)
from everclass_core.errors import EverclassError, Invalid, Unavailable
from everclass_core.records.record import Record
from everclass_core.release import VERSION

DEFAULT_URL = "http://127.0.0.1:3000"

Answer = TypeVar("Answer", bound=Record)


class Connection:
    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        actor: str | None = None,
        classifier: str | None = None,
    ) -> None:
        """Connects to a service.

        `actor` is the name under which the log records this client's actions. `classifier`, or
        else EVERCLASS_CLASSIFIER, says as much as a URL that ends in `/classifiers/NAME`.
        """
        self.url = url or os.environ.get("EVERCLASS_URL") or DEFAULT_URL
        if "://" not in self.url:
            self.url = f"http://{self.url}"
        self.url = _url_of(self.url, classifier)
        key = api_key or os.environ.get("EVERCLASS_API_KEY")
        self._key, self._actor = key, actor
        headers = {
            "X-Everclass-Actor": quote(actor or _login_name()),
            "User-Agent": f"everclass/{VERSION}",
        }
        try:
            self._http = httpx.Client(
                base_url=self.url,
                headers=headers | ({"Authorization": f"Bearer {key}"} if key else {}),
                timeout=httpx.Timeout(300, connect=5),
                mounts={"all://127.0.0.1": None, "all://localhost": None},  # never by proxy
            )
        except httpx.InvalidURL as error:
            raise Invalid("bad_url", f"Fix the URL {self.url}: {error}.") from None

    def classifier(self, name: str) -> Self:
        """A new client for another classifier of this service, with the same key."""
        return type(self)(self.url, api_key=self._key, actor=self._actor, classifier=name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def _list(self, page_type: type[Page[Answer]], route: str, **params: Any) -> list[Answer]:
        page = self._call(page_type, "GET", route, params=params)
        items = list(page.items)
        while page.next is not None:
            page = self._call(page_type, "GET", route, params=params | {"cursor": page.next})
            items.extend(page.items)
        return items

    def _call(self, answer: type[Answer], method: str, route: str, **options: Any) -> Answer:
        response = self._request(method, route, **options)
        try:
            return answer.model_validate_json(response.content)
        except ValidationError:
            raise self._unexpected(response) from None

    def _request(self, method: str, route: str, **options: Any) -> httpx.Response:
        try:
            response = self._http.request(method, f"/v1/{route}", **options)
        except httpx.TransportError as error:
            raise Unavailable(
                "unreachable",
                f"No answer from {self.url} ({error}): start `everclass up`, or give the "
                "service's address with --url or EVERCLASS_URL.",
            ) from error
        if not response.is_success:
            raise self._failure(response)
        return response

    def _failure(self, response: httpx.Response) -> EverclassError:
        try:
            problem = ErrorBody.model_validate_json(response.content).error
        except ValidationError:
            return self._unexpected(response)
        failure = EverclassError(problem.code, problem.message)
        failure.status = response.status_code
        return failure

    def _unexpected(self, response: httpx.Response) -> EverclassError:
        failure = EverclassError(
            "unexpected_answer",
            f"{self.url} gave an unexpected answer (HTTP {response.status_code}): check that it "
            "is an Everclass service, and its log.",
        )
        failure.status = response.status_code
        return failure


def checked_name(name: str) -> str:
    """Refuses a classifier's name that would mean something else in a path."""
    if not re.fullmatch(r"[\w-]+", name, re.ASCII):
        message = f"{name[:64]!r} is no classifier's name, which has letters, digits, - and _."
        raise Invalid("bad_name", message)
    return name


def _url_of(url: str, classifier: str | None) -> str:
    prefixed = re.fullmatch(r"(.*//.*)/classifiers/([^/]+)/*", url)
    service, in_url = prefixed.groups() if prefixed else (url.rstrip("/"), None)
    if classifier is None:
        classifier = os.environ.get("EVERCLASS_CLASSIFIER") or None
        if classifier and in_url not in (None, classifier):
            message = f"The URL is for {in_url}, but {classifier} is chosen too: name only one."
            raise Invalid("bad_url", message)
    return url if classifier is None else f"{service}/classifiers/{checked_name(classifier)}"


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""
