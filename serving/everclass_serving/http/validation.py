"""Refusing what a route does not know, and JSON that is costly to parse or unsafe to store."""

import codecs
from collections.abc import Collection
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeVar

from fastapi import Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import ParamTypes
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import from_json
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from everclass_core.errors import EverclassError, Invalid, TooLarge
from everclass_core.index.actions.metadata import nesting
from everclass_serving.http.problems import BodyRefused

MAX_VALUES = 50_000
MAX_FIELDS = 20_000
MAX_NESTING = 32

Model = TypeVar("Model")

_adapter = cache(TypeAdapter[Any])
_parameters: dict[int, list[str]] = {}


def unknown_name(kind: str, name: str, known: Collection[str]) -> Invalid:
    name = name[:50]
    if nearest := get_close_matches(name.lower(), known, n=1):
        advice = f"did you mean `{nearest[0]}`?"
    elif known:
        advice = f"leave it out, or use one of {', '.join(sorted(known))}."
    else:
        advice = "leave it out."
    return Invalid("bad_request", f"There is no {kind} {name!r} here: {advice}")


def parse_json(
    model: type[Model], text: bytes, advice: str = "", max_values: int = MAX_VALUES
) -> Model:
    """The text as a `model`, which must know each of its fields."""
    # Counted first, because millions of tiny values would take gigabytes once parsed.
    values = 0
    for sign in (b",", b"[", b"{"):
        values += text.count(sign) if values <= max_values else 0
    if values > max_values or text.count(b":") > MAX_FIELDS:
        message = f"The JSON has over {max_values} values or {MAX_FIELDS} fields: split it."
        raise TooLarge("too_large", f"{message} {advice}".strip())
    try:
        parsed: Model = _adapter(model).validate_json(  # type: ignore[arg-type]
            text.removeprefix(codecs.BOM_UTF8), extra="forbid"
        )
    except ValidationError as error:
        faults = error.errors(include_input=False, include_url=False)
        if extra := next((each for each in faults if each["type"] == "extra_forbidden"), None):
            raise unknown_name("field", str(extra["loc"][-1]), _field_names(model)) from None
        fault = max(faults, key=lambda each: len(each["loc"]))  # of a union's, the one that got far
        steps = (str(each)[:50] for each in fault["loc"] if not str(each).startswith("_"))
        where = ".".join(steps) or "The body"
        raise Invalid("bad_request", f"{where}: {fault['msg']}. {advice}".strip()) from None
    return parsed


def _field_names(model: Any) -> set[str]:
    schema = _adapter(model).json_schema()
    objects = (schema, *schema.get("$defs", {}).values())
    return {name for each in objects for name in each.get("properties", ())}


class _NoFields(BaseModel):
    pass


async def refuse_unknown(request: Request) -> None:
    """A dependency that refuses unknown query parameters, and a body where none is taken."""
    route = request.scope["route"]
    if id(route) not in _parameters:
        _parameters[id(route)] = [
            each.alias
            for each in get_flat_params(route.dependant)
            if getattr(each.field_info, "in_", None) is ParamTypes.query
        ] + [each["name"] for each in (route.openapi_extra or {}).get("parameters", ())]
    known = _parameters[id(route)]
    for name in request.query_params:
        if name not in known:
            raise unknown_name("parameter", name, known)
    takes_body = route.body_field or "requestBody" in (route.openapi_extra or ())
    if not takes_body and (body := await request.body()).strip() not in (b"", b"null"):
        try:
            parse_json(_NoFields, body)
        except Invalid:
            options = f" Its options go in the URL: {', '.join(known)}." if known else ""
            raise Invalid("bad_request", f"This route takes no body.{options}") from None


class StrictJson:
    """Middleware that checks a typed body before FastAPI parses it.

    The body counts as JSON whatever its Content-Type, since `curl -d` and `fetch` state others.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        checked = False

        async def receive_checked() -> Message:
            nonlocal checked
            if checked or not (field := getattr(scope.get("route"), "body_field", None)):
                return await receive()
            checked = True
            if body := await Request(dict(scope), receive).body():
                try:
                    _check_body(field.field_info.annotation, body)
                except EverclassError as error:
                    raise BodyRefused(error) from None
                MutableHeaders(raw=scope["headers"])["content-type"] = "application/json"
            return {"type": "http.request", "body": body}

        await self._app(scope, receive_checked, send)


def _check_body(model: Any, body: bytes) -> None:
    parse_json(model, body)
    try:
        depth = nesting(from_json(body.removeprefix(codecs.BOM_UTF8), allow_inf_nan=False))
    except ValueError:
        raise Invalid(
            "bad_request", "JSON has no NaN or Infinity: send null or a string."
        ) from None
    if depth > MAX_NESTING:
        raise Invalid("bad_request", f"The JSON is nested over {MAX_NESTING} deep: flatten it.")
