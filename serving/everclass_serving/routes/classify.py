import io
from typing import Annotated

from fastapi import APIRouter, Query, Request

from everclass_core.api import Classification
from everclass_core.errors import Invalid, TooLarge
from everclass_serving.classifier import NamedImage
from everclass_serving.context import Context, Ctx
from everclass_serving.routes.common import file_body
from everclass_serving.uploads.body import limited_stream, parts_of

MAX_IMAGES = 1000

router = APIRouter(tags=["classify"])


@router.post("/classify", openapi_extra=file_body("image/*"))
async def classify(
    request: Request, context: Ctx, top_k: Annotated[int, Query(ge=1)] = 5
) -> Classification:
    """Classify the image in the body, or a form's `files`, in the order sent."""
    images, fields = await read_images(request, context)
    if "top_k" in fields:  # where BentoML's client puts it
        top_k = _positive(fields["top_k"])
    return await context.classifier.classify(images, top_k)


async def read_images(
    request: Request, context: Context
) -> tuple[list[NamedImage], dict[str, str]]:
    """The files, of which there is at least one, and a form's `top_k` field."""
    stream = limited_stream(request, context.settings.max_image_bytes, "EVERCLASS_MAX_IMAGE_BYTES")
    body = io.BytesIO(b"".join([chunk async for chunk in stream]))
    images, fields = [], {}
    for part in parts_of(body, request.headers.get("content-type", ""), context.spool_dir):
        if part.filename is not None:
            images.append((part.filename, part.content.read()))
        elif part.field == "top_k":
            fields[part.field] = part.text()
        if len(images) > MAX_IMAGES:
            raise TooLarge("too_large", f"Send at most {MAX_IMAGES} images in one request.")
    if not images:
        raise Invalid("no_image", "Attach images as `files`. Text and URLs are not read.")
    return images, fields


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise Invalid("bad_request", "Set top_k to a whole number from 1 up.")
    return int(text)
