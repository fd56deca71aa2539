import io
from typing import Annotated

from fastapi import APIRouter, Query, Request

from everclass_core.api import Classification
from everclass_core.errors import Invalid, TooLarge
from everclass_serving.admission import read_body
from everclass_serving.classifier import MAX_IMAGES, NamedImage
from everclass_serving.context import Context
from everclass_serving.ignoring import note_ignored
from everclass_serving.routes.common import file_body
from everclass_serving.uploads import json_images
from everclass_serving.uploads.body import parts_of

_BODY = file_body("image/*")
_BODY["requestBody"]["content"]["application/json"] = {"schema": json_images.SCHEMA}

router = APIRouter(tags=["classify"])


@router.post("/classify", openapi_extra=_BODY)
async def classify(request: Request, top_k: Annotated[int, Query(ge=1)] = 5) -> Classification:
    """Classify the body, a form's `files` or base64 `images` in JSON, in the order sent."""
    context: Context = request.app.state.context  # not `Ctx`: each dependency costs time
    images, fields = await read_images(request, context)
    if "top_k" in fields:  # where BentoML's client puts it
        top_k = _positive(fields["top_k"])
    return await context.classifier.classify(images, top_k)


async def read_images(
    request: Request, context: Context
) -> tuple[list[NamedImage], dict[str, str]]:
    """The files, of which there is at least one, and the body's `top_k` field."""
    body = await read_body(request, context.settings)
    images: list[NamedImage] = []
    fields: dict[str, str] = {}
    if json_images.is_json(body):
        images, top_k, unknown = json_images.json_images(body)
        fields = {"top_k": str(top_k)} if top_k else {}
        note_ignored(request, unknown)
    else:
        kind = request.headers.get("content-type", "")
        for part in parts_of(io.BytesIO(body), kind, context.spool_dir):
            if part.filename is not None:
                images.append((part.filename, part.content.read()))
            elif part.field == "top_k":
                fields[part.field] = part.text()
            else:
                note_ignored(request, [part.field])
            if len(images) > MAX_IMAGES:
                break
    if len(images) > MAX_IMAGES:
        raise TooLarge("too_large", f"Send at most {MAX_IMAGES} images in one request.")
    if not images:
        raise Invalid(
            "no_image",
            "Attach images as `files`, or send them in base64 as `images` in JSON. Text and URLs "
            "are not read.",
        )
    return images, fields


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise Invalid("bad_request", "Set top_k to a whole number from 1 up.")
    return int(text)
