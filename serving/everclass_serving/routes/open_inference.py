"""The Open Inference Protocol, as KServe's and Triton's clients speak it."""

import re
from contextlib import suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.concurrency import run_in_threadpool
from redis import RedisError

from everclass_core.errors import Conflict, NotFound
from everclass_core.release import VERSION
from everclass_serving.context import Context, Ctx
from everclass_serving.http.admission import read_body
from everclass_serving.open_inference.messages import (
    INPUT,
    JSON_LENGTH,
    MODEL,
    OUTPUTS,
    REQUEST_SCHEMA,
    InferenceResponse,
    ModelConfig,
    ModelMetadata,
    ModelReady,
    ServerLive,
    ServerMetadata,
    ServerReady,
    TensorConfig,
    TensorMetadata,
)
from everclass_serving.open_inference.presenting import present
from everclass_serving.open_inference.reading import read_inference
from everclass_serving.routes.classify import INLINE_BYTES, classify_images
from everclass_serving.routes.health import is_ready

PREFIX = "/v2"

_PLATFORM = "everclass"
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_CONTENT = {"application/json": {"schema": REQUEST_SCHEMA}, "application/octet-stream": _BINARY}
_BODY = {"requestBody": {"required": True, "content": _CONTENT}}
_MODEL, _VERSION = "/models/{name}", "/models/{name}/versions/{version}"
_Name = Annotated[str, Path(description="A classifier.", examples=[MODEL])]

router = APIRouter(prefix=PREFIX, tags=["open inference"])
probes = APIRouter(prefix=PREFIX, tags=["open inference"])


async def _wanted_version(request: Request, context: Ctx, name: _Name) -> int | None:
    if name not in (MODEL, context.name):
        raise NotFound("not_found", f"Under this prefix, the model is named `{context.name}`.")
    version: str | None = request.path_params.get("version")
    if version is not None and not re.fullmatch("[1-9][0-9]{0,17}", version):
        raise _not_kept()
    return None if version is None else int(version)


def _not_kept() -> NotFound:
    return NotFound("not_served", "That version is not kept: see the model's `versions`.")


def _versions(context: Context, wanted: int | None) -> list[str]:
    """Lists the versions that can answer, of which the wanted one must be. It loads none."""
    if (serving := context.switcher.serving) is None:
        raise context.switcher.no_model()
    numbers = {serving}
    with suppress(RedisError):
        index = context.index
        numbers |= set(range(1, len(index.versions) + 1)).difference(index.retired.all())
    if wanted is not None and wanted not in numbers:
        raise _not_kept()
    return [str(each) for each in sorted(numbers)]


# The paths that name a version are left out of /openapi.json, where they would repeat the others.
_Wanted = Annotated[int | None, Depends(_wanted_version)]


@router.post(f"{_MODEL}/infer", openapi_extra=_BODY, response_model=InferenceResponse)
@router.post(f"{_VERSION}/infer", openapi_extra=_BODY, include_in_schema=False)
async def infer(request: Request, context: Ctx, name: _Name, version: _Wanted) -> Response:
    """Classify the input `image`: files or pixels, in JSON or with the binary extension."""
    body = await read_body(request, context.settings.max_image_bytes, "EVERCLASS_MAX_IMAGE_BYTES")
    read = partial(read_inference, body, request.headers.get(JSON_LENGTH))
    inference = read() if len(body) <= INLINE_BYTES else await run_in_threadpool(read)
    top_k = max(1, *(each.top_k for each in inference.outputs.values()))
    try:
        answer = await classify_images(request, inference.images, top_k, version)
    except (Conflict, NotFound) as error:  # the protocol has one status for retired and unknown
        raise (_not_kept() if version else error) from None
    return present(answer, inference, name)


@router.get("")
@router.get("/", include_in_schema=False)
async def get_server() -> ServerMetadata:
    """The release, and the protocol's extensions that it has."""
    extensions = ["binary_tensor_data", "classification", "model_configuration"]
    return ServerMetadata(name="everclass", version=VERSION, extensions=extensions)


@router.get(_MODEL)
@router.get(_VERSION, include_in_schema=False)
def get_metadata(context: Ctx, name: _Name, version: _Wanted) -> ModelMetadata:
    """The kept versions, and the inputs and outputs."""
    return ModelMetadata(
        name=name,
        versions=_versions(context, version),
        platform=_PLATFORM,
        inputs=[TensorMetadata(name=INPUT, datatype="BYTES", shape=[-1])],
        outputs=[TensorMetadata(name=n, datatype=kind, shape=[-1]) for n, kind in OUTPUTS.items()],
    )


@router.get(f"{_MODEL}/config")
@router.get(f"{_VERSION}/config", include_in_schema=False)
def get_config(context: Ctx, name: _Name, version: _Wanted) -> ModelConfig:
    """The same in Triton's words, which its load generator asks for."""

    def configs(tensors: list[TensorMetadata]) -> list[TensorConfig]:
        return [
            TensorConfig(
                name=each.name,
                data_type=f"TYPE_{each.datatype.replace('BYTES', 'STRING')}",
                dims=each.shape,
            )
            for each in tensors
        ]

    metadata = get_metadata(context, name, version)
    return ModelConfig(
        name=name,
        platform=_PLATFORM,
        max_batch_size=0,  # which says that the shapes are complete as they stand
        input=configs(metadata.inputs),
        output=configs(metadata.outputs),
    )


@probes.get("/health/live")
async def is_server_live() -> ServerLive:
    """Whether the process lives, as /livez says."""
    return ServerLive(live=True)


@probes.get("/health/ready")
async def is_server_ready(context: Ctx) -> ServerReady:
    """Whether the service is ready, as /readyz says: it is so before there is a model too."""
    await is_ready(context)
    return ServerReady(ready=True)


@probes.get(f"{_MODEL}/ready")
@probes.get(f"{_VERSION}/ready", include_in_schema=False)
async def is_model_ready(context: Ctx, name: _Name, version: _Wanted) -> ModelReady:
    """200 if this process can classify."""
    if version not in (None, context.switcher.serving) or not context.switcher.serving:
        await run_in_threadpool(_versions, context, version)
    return ModelReady(name=name, ready=True)
