"""From the body of an inference request to image files, and what is wanted of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from everclass_core.errors import Invalid, TooLarge
from everclass_serving.http.validation import parse_json, unknown_name
from everclass_serving.inference.classifier import MAX_IMAGES, NamedImage
from everclass_serving.open_inference.messages import (
    INPUT,
    JSON_LENGTH,
    OUTPUTS,
    InferenceRequest,
    Input,
    OutputParameters,
)
from everclass_serving.uploads.json_images import from_base64

MAX_JSON_VALUES = 1_000_000  # the pixels of a 640x480 image; larger ones go as binary data

_ADVICE = (
    f"Send one input, `{INPUT}`: of type BYTES with an image file in each element, or of type "
    "UINT8 with RGB pixels, shaped [n, height, width, 3] and best sent as binary data."
)
_RANKED_OUTPUTS = ("confidence", "label", "class_id")


class WantedOutput(NamedTuple):
    binary: bool
    top_k: int = 0  # of Triton's classification extension


@dataclass(frozen=True)
class Inference:
    images: list[NamedImage]
    outputs: dict[str, WantedOutput]
    id: str | None


def read_inference(body: bytes, json_length: str | None) -> Inference:
    end = _end_of_json(body, json_length)
    if json_length is not None and end == 0:  # the extension's raw request: the body is one file
        return Inference([(f"{INPUT}-0", body)], dict.fromkeys(OUTPUTS, WantedOutput(True)), None)
    request = parse_json(InferenceRequest, body[:end], _ADVICE, MAX_JSON_VALUES)
    inputs = [(each.name, each.datatype) for each in request.inputs]
    if inputs not in ([(INPUT, "BYTES")], [(INPUT, "UINT8")]):
        raise Invalid("bad_request", _ADVICE)
    (tensor,), binary = request.inputs, memoryview(body)[end:]
    _check_binary_size(tensor, binary)
    files = _files(tensor, binary) if tensor.datatype == "BYTES" else _pixel_files(tensor, binary)
    images = [(f"{INPUT}-{at}", file) for at, file in enumerate(files)]
    return Inference(images, _wanted_outputs(request), request.id)


def _end_of_json(body: bytes, stated: str | None) -> int:
    if stated is None:
        return len(body)
    if not stated.isdecimal() or len(stated) > 18 or int(stated) > len(body):
        raise Invalid("bad_request", f"Set {JSON_LENGTH} to the length of the body's JSON.")
    return int(stated)


def _check_binary_size(tensor: Input, binary: memoryview) -> None:
    size = tensor.parameters and tensor.parameters.binary_data_size
    if (size or 0) != len(binary):
        raise Invalid(
            "bad_request",
            f"{len(binary)} bytes follow the JSON: fix `binary_data_size` or {JSON_LENGTH}.",
        )
    if size and tensor.data:
        raise Invalid("bad_request", "Send the images as `data` or as binary data, not both.")


def _check_count(tensor: Input, images: int) -> None:
    if images > MAX_IMAGES:
        raise TooLarge("too_large", f"Send at most {MAX_IMAGES} images in one request.")
    if 0 in tensor.shape:
        raise Invalid("no_image", f"The shape {tensor.shape} holds no image. {_ADVICE}")


def _files(tensor: Input, binary: memoryview) -> list[bytes]:
    _check_count(tensor, count := math.prod(tensor.shape))
    elements = _split(binary) if binary else _flatten(tensor.data or [])
    files: list[Any] = list(islice(elements, count + 1))  # the rest may be millions
    if len(files) != count:
        raise Invalid("bad_request", f"The shape {tensor.shape} does not fit the number of images.")
    if binary:
        return files
    if not all(isinstance(each, str) for each in files):
        raise Invalid("bad_request", "In JSON, send each image file as a string of base64.")
    return [from_base64(f"{INPUT}-{at}", each.encode()) for at, each in enumerate(files)]


def _pixel_files(tensor: Input, binary: memoryview) -> list[bytes]:
    """Makes each image of a UINT8 tensor a PPM or PGM file, to take the path of any other."""
    _check_count(tensor, math.prod(tensor.shape[:-3]))
    try:
        values = np.frombuffer(binary or bytes(_flatten(tensor.data or [])), np.uint8)
    except (TypeError, ValueError):
        raise Invalid("bad_request", "Send UINT8 data as whole numbers from 0 to 255.") from None
    if len(values) != math.prod(tensor.shape):
        raise Invalid("bad_request", f"The shape {tensor.shape} does not fit {len(values)} values.")
    if tensor.shape in ([len(values)], [1, len(values)]):  # a file's bytes, as DALI takes them
        return [values.tobytes()]
    if len(tensor.shape) not in (3, 4) or not {1, 3} & {tensor.shape[-1], tensor.shape[-3]}:
        raise Invalid("bad_request", f"The shape {tensor.shape} is not one of images. {_ADVICE}")
    images = values.reshape(-1, *tensor.shape[-3:])
    if images.shape[-1] not in (1, 3):  # channels first
        images = images.transpose(0, 2, 3, 1)
    _, height, width, channels = images.shape
    header = b"P%d %d %d 255\n" % (6 if channels == 3 else 5, width, height)
    return [header + image.tobytes() for image in images]


def _split(binary: memoryview) -> Iterator[bytes]:
    while binary:
        end = 4 + int.from_bytes(binary[:4], "little")
        if end > len(binary):
            raise Invalid(
                "bad_request", "Put each file's length before it, as four little-endian bytes."
            )
        yield bytes(binary[4:end])
        binary = binary[end:]


def _flatten(data: Any) -> Iterator[Any]:
    pending = [iter([data])]
    while pending:
        for each in pending[-1]:
            if isinstance(each, list):
                pending.append(iter(each))
                break
            yield each
        else:
            pending.pop()


def _wanted_outputs(request: InferenceRequest) -> dict[str, WantedOutput]:
    binary = bool(request.parameters and request.parameters.binary_data_output)
    wanted = {}
    for output in request.outputs or ():
        if output.name not in OUTPUTS:
            raise unknown_name("output", output.name, OUTPUTS)
        own = output.parameters or OutputParameters()
        if own.classification and output.name not in _RANKED_OUTPUTS:
            raise Invalid("bad_request", "Ask for `classification` of the output `confidence`.")
        as_binary = binary if own.binary_data is None else own.binary_data
        wanted[output.name] = WantedOutput(as_binary, own.classification)
    return wanted or dict.fromkeys(OUTPUTS, WantedOutput(binary))
