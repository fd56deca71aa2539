"""From the body of an inference request to image files, and what is wanted of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import BaseModel, JsonValue, ValidationError

from everclass_core.errors import Invalid, TooLarge
from everclass_serving.classifier import MAX_IMAGES, NamedImage
from everclass_serving.open_inference.messages import (
    INPUT,
    JSON_LENGTH,
    OUTPUTS,
    InferenceRequest,
    Input,
)
from everclass_serving.uploads.json_images import _MAX_VALUES, _decoded

_ADVICE = f"Send one input, `{INPUT}`, of type BYTES, with an image file in each element."
# To pass over one of these would give the client something other than it expects.
_UNSUPPORTED = ("classification", "shared_memory_region")


@dataclass(frozen=True)
class Inference:
    images: list[NamedImage]
    outputs: dict[str, bool]  # for each, whether it goes as binary data
    id: str | None
    ignored: list[str]


def read_inference(body: bytes, json_length: str | None) -> Inference:
    end = _end_of_json(body, json_length)
    if json_length is not None and end == 0:  # the extension's raw request: the body is one file
        return Inference([(f"{INPUT}-0", body)], dict.fromkeys(OUTPUTS, True), None, [])
    request = _parse(body[:end])
    if [(each.name, each.datatype) for each in request.inputs] != [(INPUT, "BYTES")]:
        raise Invalid("bad_request", _ADVICE)
    ignored = list(_unknown_fields(request))
    if refused := [name for name in ignored if name in _UNSUPPORTED]:
        raise Invalid("bad_request", f"Leave out `{refused[0]}`: this service lacks its extension.")
    images = _images(request.inputs[0], memoryview(body)[end:])
    return Inference(images, _wanted_outputs(request), request.id, ignored)


def _end_of_json(body: bytes, stated: str | None) -> int:
    if stated is None:
        return len(body)
    if not stated.isdecimal() or len(stated) > 18 or int(stated) > len(body):
        raise Invalid("bad_request", f"Set {JSON_LENGTH} to the length of the body's JSON.")
    return int(stated)


def _parse(text: bytes) -> InferenceRequest:
    # Millions of tiny values, such as a tensor of pixels, would take gigabytes once parsed.
    if text.count(b",") + text.count(b"[") + text.count(b"{") > _MAX_VALUES:
        raise TooLarge("too_large", f"The JSON has too many values. {_ADVICE}")
    try:
        return InferenceRequest.model_validate_json(text)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        where = ".".join(map(str, fault["loc"][:4])) or "The body"
        raise Invalid("bad_request", f"{where}: {fault['msg']}. {_ADVICE}") from None


def _unknown_fields(request: InferenceRequest) -> Iterator[str]:
    tensors = (*request.inputs, *(request.outputs or ()))
    parts: list[BaseModel | None] = [request, request.parameters, *tensors]
    for part in filter(None, parts + [each.parameters for each in tensors]):
        yield from part.model_extra or ()


def _images(tensor: Input, binary: memoryview) -> list[NamedImage]:
    count = math.prod(tensor.shape)
    if count > MAX_IMAGES:
        raise TooLarge("too_large", f"Send at most {MAX_IMAGES} images in one request.")
    if count == 0:
        raise Invalid("no_image", f"The shape {tensor.shape} holds no image. {_ADVICE}")
    size = tensor.parameters and tensor.parameters.binary_data_size
    if (size or 0) != len(binary):
        raise Invalid(
            "bad_request",
            f"{len(binary)} bytes follow the JSON: fix `binary_data_size` or {JSON_LENGTH}.",
        )
    if size and tensor.data:
        raise Invalid("bad_request", "Send the images as `data` or as binary data, not both.")
    elements: Iterator[bytes | str] = _split(binary) if size else _flatten(tensor.data or [])
    images = []
    for at, element in enumerate(elements):
        if at == count:  # the rest may be millions
            break
        name = f"{INPUT}-{at}"
        images.append((name, _decoded(name, element) if isinstance(element, str) else element))
    else:
        if len(images) == count:
            return images
    raise Invalid("bad_request", f"The shape {tensor.shape} does not fit the number of images.")


def _split(binary: memoryview) -> Iterator[bytes]:
    while binary:
        end = 4 + int.from_bytes(binary[:4], "little")
        if end > len(binary):
            raise Invalid(
                "bad_request", "Put each file's length before it, as four little-endian bytes."
            )
        yield bytes(binary[4:end])
        binary = binary[end:]


def _flatten(data: JsonValue) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, list):
        for each in data:
            yield from _flatten(each)
    else:
        raise Invalid("bad_request", "In JSON, send each image file as a string of base64.")


def _wanted_outputs(request: InferenceRequest) -> dict[str, bool]:
    binary = bool(request.parameters and request.parameters.binary_data_output)
    wanted = {}
    for output in request.outputs or ():
        if output.name not in OUTPUTS:
            message = f"There is no output `{output.name[:50]}`: choose from {', '.join(OUTPUTS)}."
            raise Invalid("bad_request", message)
        own = output.parameters.binary_data if output.parameters else None
        wanted[output.name] = binary if own is None else own
    return wanted or dict.fromkeys(OUTPUTS, binary)
