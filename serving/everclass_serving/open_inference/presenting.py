"""From a classification to the answer to an inference request."""

from typing import Any

import numpy as np
from fastapi import Response

from everclass_core.api.answers import Classification
from everclass_serving.open_inference.messages import (
    JSON_LENGTH,
    OUTPUTS,
    InferenceResponse,
    OutputTensor,
)
from everclass_serving.open_inference.reading import Inference

_NUMPY_TYPES = {"FP32": "<f4", "INT64": "<i8", "BOOL": "?"}


def present(answer: Classification, inference: Inference, model: str) -> Response:
    tensors, binary = [], []
    count = len(answer.predictions)
    for name, (as_binary, top_k) in inference.outputs.items():
        values: list[Any]
        if top_k:
            guesses = (guess for each in answer.predictions for guess in each.top[:top_k])
            values = [f"{each.confidence:f}:{each.class_id}:{each.label}" for each in guesses]
            tensor = OutputTensor(name=name, datatype="BYTES", shape=[count, len(values) // count])
        else:
            values = [getattr(each, name) for each in answer.predictions]
            tensor = OutputTensor(name=name, datatype=OUTPUTS[name], shape=[count])
        if as_binary:
            binary.append(_pack(values, tensor.datatype))
            tensor.parameters = {"binary_data_size": len(binary[-1])}
        else:
            tensor.data = values
        tensors.append(tensor)
    response = InferenceResponse(
        model_name=model, model_version=str(answer.model_version), id=inference.id, outputs=tensors
    )
    text = response.model_dump_json(exclude_none=True).encode()
    if not binary:
        return Response(text, media_type="application/json")
    headers = {JSON_LENGTH: str(len(text))}
    return Response(b"".join([text, *binary]), 200, headers, "application/octet-stream")


def _pack(values: list[Any], datatype: str) -> bytes:
    if datatype == "BYTES":
        return b"".join(len(text).to_bytes(4, "little") + text for text in map(str.encode, values))
    return np.array(values, _NUMPY_TYPES[datatype]).tobytes()
