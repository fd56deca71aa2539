"""The JSON of the Open Inference Protocol, and the one model that is offered through it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt

MODEL, INPUT = "everclass", "image"
JSON_LENGTH = "Inference-Header-Content-Length"
"""In the binary extension, this header says where the JSON ends and the tensors' bytes begin."""

OUTPUTS = {
    "label": "BYTES",
    "confidence": "FP32",
    "class_id": "INT64",
    "unknown": "BOOL",
    "accepted": "BOOL",
    "familiarity": "FP32",
    "id": "BYTES",
}
"""Fields of a prediction, and their data types."""


class InputParameters(BaseModel):
    binary_data_size: NonNegativeInt | None = None
    content_type: str | None = None  # MLServer's clients state it


class Input(BaseModel):
    name: str
    datatype: str
    shape: list[Annotated[int, Field(ge=0, lt=2**63)]] = Field(max_length=8)
    data: Any = None
    parameters: InputParameters | None = None


class OutputParameters(BaseModel):
    binary_data: bool | None = None
    classification: NonNegativeInt = 0


class RequestedOutput(BaseModel):
    name: str
    parameters: OutputParameters | None = None


class RequestParameters(BaseModel):
    binary_data_output: bool = False
    # Hints from Triton's and MLServer's clients, which cannot change an answer.
    priority: int | None = None
    timeout: int | None = None
    content_type: str | None = None


class InferenceRequest(BaseModel):
    id: str | None = Field(default=None, max_length=1024)
    model_name: str | None = None  # KServe's client repeats it here
    inputs: list[Input] = Field(max_length=8, fail_fast=True)
    outputs: list[RequestedOutput] | None = Field(default=None, max_length=64)
    parameters: RequestParameters | None = None


class TensorMetadata(BaseModel):
    name: str
    datatype: str
    shape: list[int]


class OutputTensor(TensorMetadata):
    data: list[str | bool | int | float] | None = None
    parameters: dict[str, int] | None = None


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[OutputTensor]


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class TensorConfig(BaseModel):
    name: str
    data_type: str
    dims: list[int]


class ModelConfig(BaseModel):
    name: str
    platform: str
    max_batch_size: int
    input: list[TensorConfig]
    output: list[TensorConfig]


class ServerLive(BaseModel):
    live: Literal[True]


class ServerReady(BaseModel):
    ready: Literal[True]


class ModelReady(ServerReady):
    name: str


class InferenceError(BaseModel):
    error: str
    code: str


_IMAGES = {
    "title": "InputTensor",
    "type": "object",
    "properties": {
        "name": {"type": "string", "enum": [INPUT]},
        "datatype": {"type": "string", "enum": ["BYTES", "UINT8"]},
        "shape": {"type": "array", "items": {"type": "integer"}},
        "data": {
            "type": "array",
            "items": {"anyOf": [{"type": "string"}, {"type": "integer"}]},
            "description": "Image files in base64, or UINT8 pixels.",
        },
    },
    "required": ["name", "datatype", "shape", "data"],
}
_WANTED = {
    "title": "RequestedOutput",
    "type": "object",
    "properties": {"name": {"type": "string", "enum": [*OUTPUTS]}},
    "required": ["name"],
}
REQUEST_SCHEMA = {
    "type": "object",
    "properties": {
        "id": {"type": "string"},
        "inputs": {"type": "array", "items": _IMAGES},
        "outputs": {"type": "array", "items": _WANTED},
    },
    "required": ["inputs"],
}
