import io
from collections.abc import Sequence
from functools import partial
from typing import Any

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool

from everclass_core.api.answers import Classification
from everclass_core.errors import EverclassError, Invalid, TooLarge
from everclass_serving.context import Context, context_of
from everclass_serving.http.admission import read_body, reserve_memory
from everclass_serving.http.direct_route import DirectRoute
from everclass_serving.http.roles import caller_of
from everclass_serving.http.validation import unknown_name
from everclass_serving.inference.classifier import MAX_IMAGES, NamedImage, Part
from everclass_serving.inference.question import MAX_CLASSES, Question, parse_question
from everclass_serving.routes.common import file_body
from everclass_serving.uploads import json_images
from everclass_serving.uploads.body import parts_of

MAX_GUESSES = 100_000
"""In one answer: the predictions times the classes listed for each."""
MAX_EXPLAINED = 100
"""Predictions of one request, since each searches all stored images."""
INLINE_BYTES = 256 * 1024
"""A larger body is parsed in a thread, so that other requests go on."""

_BYTES_OF_A_GUESS = 700  # until the answer is sent
_NUMBERS_FOR_A_GUESS = 10  # of an embedding, which take as much room
_IMAGE_FIELDS = ("files", "file", "images", "image")
_REPEATED = ("classes", "box", "also")

# The route reads its own parameters, since FastAPI spends time on each, given or not.
_OPENAPI: dict[str, Any] = file_body("image/*") | {
    "parameters": [
        {
            "name": name,
            "in": "query",
            "schema": schema,
            "description": schema.get("description", ""),
        }
        for name, schema in Question.model_json_schema()["properties"].items()
    ]
}
_OPENAPI["requestBody"]["content"]["application/json"] = {"schema": json_images.SCHEMA}

router = APIRouter(tags=["classify"], route_class=DirectRoute)


@router.post("/classify", openapi_extra=_OPENAPI)
async def classify(request: Request) -> Classification:
    """Classify the body, a form's `files` or base64 `images` in JSON, in the order sent."""
    context, query = context_of(request.scope), request.query_params  # `Ctx` would cost time
    images, in_body = await read_images(request, context)
    if "classes" in in_body and "classes" in query:
        raise Invalid("bad_request", "Give `classes` in the URL or in the body, not in both.")
    asked = {name: query.getlist(name) if name in _REPEATED else query[name] for name in query}
    return await _answer(request, context, images, parse_question(asked | in_body))


async def classify_images(
    request: Request, images: list[NamedImage], top_k: int, version: int | None = None
) -> Classification:
    question = Question.model_construct(top_k=top_k, version=version)
    return await _answer(request, context_of(request.scope), images, question)


async def _answer(
    request: Request, context: Context, images: list[NamedImage], question: Question
) -> Classification:
    boxes = question.boxes(context.settings.max_image_pixels) if question.box else ()
    others = dict.fromkeys(question.also)
    if others or question.explain:  # before a name is looked up, so that no key learns of it
        for name in (context.name, *others):
            caller_of(request.scope).require("read" if question.explain else "classify", name)
    parts = [await context.classifier.part(question.version, question.classes)]
    for name in others:
        try:
            parts.append(await (await context.hub.find(name)).classifier.part())
        except EverclassError as error:
            raise type(error)(error.code, f"also={name[:100]!r}: {error.message}") from None
    _make_room(request, parts, len(images) * (len(boxes) or 1), question)
    own, *also = await context.classifier.answer(parts, images, question, boxes)
    return own.but(also=dict(zip(others, also, strict=True))) if also else own


def _make_room(request: Request, parts: Sequence[Part], count: int, question: Question) -> None:
    """Refuses an answer of `count` predictions a part that is over a limit, or finds no memory."""
    if count > MAX_IMAGES:
        raise TooLarge("too_large", f"The images times the boxes come to over {MAX_IMAGES}.")
    if question.explain and count * len(parts) > MAX_EXPLAINED:
        raise TooLarge("too_large", f"With explain, ask for {MAX_EXPLAINED} predictions at most.")
    guesses = 0
    for model in (each.model for each in parts):
        guesses += count * min(question.top_k, len(model.version.classes))
        if question.embedding:
            guesses += count * model.head.layer.weight.shape[1] // _NUMBERS_FOR_A_GUESS
    if guesses > MAX_GUESSES:
        each = "top_k, and a tenth of each embedding," if question.embedding else "top_k"
        message = f"The images times {each} come to over {MAX_GUESSES}: lower one of them."
        raise TooLarge("too_large", message)
    reserve_memory(request, guesses * _BYTES_OF_A_GUESS)


async def read_images(
    request: Request, context: Context
) -> tuple[list[NamedImage], dict[str, Any]]:
    """The files, of which there is at least one, and the body's `top_k` and `classes`."""
    body = await read_body(request, context.settings.max_image_bytes, "EVERCLASS_MAX_IMAGE_BYTES")
    kind = request.headers.get("content-type", "")
    if json_images.is_json(body):
        parse = partial(json_images.json_images, body)
    else:
        parse = partial(_form_images, body, kind)
    images, fields = parse() if len(body) <= INLINE_BYTES else await run_in_threadpool(parse)
    if len(images) > MAX_IMAGES:
        raise TooLarge("too_large", f"Send at most {MAX_IMAGES} images in one request.")
    if not images:
        raise _no_image()
    return images, fields


def _form_images(body: bytes, content_type: str) -> tuple[list[NamedImage], dict[str, Any]]:
    images, fields = list[NamedImage](), dict[str, Any]()
    for part in parts_of(io.BytesIO(body), content_type, spool_dir=None):
        data, name = part.content.read(), part.filename or "image"
        if part.field == "top_k":  # where BentoML's client puts it
            if not (data.strip().isdigit() and len(data) < 20 and int(data)):
                raise Invalid("bad_request", "Set top_k to a whole number from 1 up.")
            fields["top_k"] = int(data)
        elif part.field == "classes":  # one a line, since a URL has no room for thousands
            lines = data.decode("utf-8-sig", "replace").split("\n", MAX_CLASSES)
            fields.setdefault("classes", []).extend(filter(str.strip, lines))
            if len(lines) > MAX_CLASSES or len(fields["classes"]) > MAX_CLASSES:
                raise TooLarge("too_large", f"Send at most {MAX_CLASSES} lines as `classes`.")
        elif part.filename is None and part.field not in _IMAGE_FIELDS:
            raise unknown_name("field", part.field, ("files", "top_k", "classes"))
        elif json_images.is_base64(data):
            images.append((name, json_images.from_base64(name, data)))
        elif part.filename is None:
            raise _no_image()
        else:
            images.append((name, data))
        if len(images) > MAX_IMAGES:
            break
    return images, fields


def _no_image() -> Invalid:
    return Invalid(
        "no_image",
        "Attach images as `files`, or send them in base64 as `images` in JSON. Text and URLs "
        "are not read.",
    )
