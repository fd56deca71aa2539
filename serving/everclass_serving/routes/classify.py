import io
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool

from everclass_core.api.answers import Classification
from everclass_core.errors import Invalid, TooLarge
from everclass_serving.context import Context, context_of
from everclass_serving.http.admission import read_body, reserve_memory
from everclass_serving.http.validation import unknown_name
from everclass_serving.inference.classifier import MAX_IMAGES, NamedImage
from everclass_serving.routes.common import file_body
from everclass_serving.uploads import json_images
from everclass_serving.uploads.body import parts_of

MAX_GUESSES = 100_000
"""In one answer: the images times the classes listed for each."""
INLINE_BYTES = 256 * 1024
"""A larger body is parsed in a thread, so that other requests go on."""

_BYTES_OF_A_GUESS = 700  # until the answer is sent
_IMAGE_FIELDS = ("files", "file", "images", "image")
_BODY = file_body("image/*")
_BODY["requestBody"]["content"]["application/json"] = {"schema": json_images.SCHEMA}

router = APIRouter(tags=["classify"])


@router.post("/classify", openapi_extra=_BODY)
async def classify(request: Request, top_k: Annotated[int, Query(ge=1)] = 5) -> Classification:
    """Classify the body, a form's `files` or base64 `images` in JSON, in the order sent."""
    context = context_of(request.scope)  # not `Ctx`: each dependency costs time
    images, in_body = await read_images(request, context)
    return await classify_images(request, images, in_body or top_k)


async def classify_images(
    request: Request, images: list[NamedImage], top_k: int, version: int | None = None
) -> Classification:
    """Classifies them, if the answer is within its limit and has room in memory."""
    context = context_of(request.scope)
    classifier, model = context.classifier, await context.switcher.model_for(version)
    guesses = len(images) * min(top_k, len(model.version.classes))
    if guesses > MAX_GUESSES:
        message = f"The images times top_k come to over {MAX_GUESSES}: lower one of them."
        raise TooLarge("too_large", message)
    reserve_memory(request, guesses * _BYTES_OF_A_GUESS)
    answer: Classification = await classifier.classify(images, top_k, version)
    return answer


async def read_images(request: Request, context: Context) -> tuple[list[NamedImage], int | None]:
    """The files, of which there is at least one, and the body's `top_k` field."""
    body = await read_body(request, context.settings.max_image_bytes, "EVERCLASS_MAX_IMAGE_BYTES")
    kind = request.headers.get("content-type", "")
    if json_images.is_json(body):
        parse = partial(json_images.json_images, body)
    else:
        parse = partial(_form_images, body, kind)
    images, top_k = parse() if len(body) <= INLINE_BYTES else await run_in_threadpool(parse)
    if len(images) > MAX_IMAGES:
        raise TooLarge("too_large", f"Send at most {MAX_IMAGES} images in one request.")
    if not images:
        raise _no_image()
    return images, top_k


def _form_images(body: bytes, content_type: str) -> tuple[list[NamedImage], int | None]:
    images, top_k = list[NamedImage](), None
    for part in parts_of(io.BytesIO(body), content_type, spool_dir=None):
        data, name = part.content.read(), part.filename or "image"
        if part.field == "top_k":  # where BentoML's client puts it
            if not (data.strip().isdigit() and len(data) < 20 and (top_k := int(data))):
                raise Invalid("bad_request", "Set top_k to a whole number from 1 up.")
        elif part.filename is None and part.field not in _IMAGE_FIELDS:
            raise unknown_name("field", part.field, ("files", "top_k"))
        elif json_images.is_base64(data):
            images.append((name, json_images.from_base64(name, data)))
        elif part.filename is None:
            raise _no_image()
        else:
            images.append((name, data))
        if len(images) > MAX_IMAGES:
            break
    return images, top_k


def _no_image() -> Invalid:
    return Invalid(
        "no_image",
        "Attach images as `files`, or send them in base64 as `images` in JSON. Text and URLs "
        "are not read.",
    )
