"""An exported graph in cheaper arithmetic. What is stored is what the gate judges and is served."""

import logging
from pathlib import Path

import onnx

from everclass_core.leftovers import scratch_folder
from everclass_core.telemetry import disable_telemetry
from everclass_training.learning.recipes import Precision


def in_precision(model: onnx.ModelProto, precision: Precision) -> bytes:
    """Its input and its output keep their types."""
    disable_telemetry()  # both converters import ONNX Runtime
    if precision not in ("auto", "float32"):
        del model.graph.value_info[:]  # the exporter's types and shapes, which no longer hold
        model = _int8(model) if precision == "int8" else _float16(model)
    return bytes(model.SerializeToString())


def _int8(model: onnx.ModelProto) -> onnx.ModelProto:
    """Products with weights. Each run scales its own activations, so no photos are needed."""
    from onnxruntime.quantization import quantize_dynamic

    logging.disable(logging.WARNING)  # it advises, on the root logger, a step that is done
    try:
        with scratch_folder("everclass-int8-") as folder:
            quantize_dynamic(
                model,
                path := Path(folder, "int8.onnx"),
                op_types_to_quantize=["MatMul"],
                per_channel=True,
                # Without VNNI, sums of full-range products saturate: replicas would disagree.
                reduce_range=True,
            )
            return onnx.load(path)
    finally:
        logging.disable(logging.NOTSET)


def _float16(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    converted: onnx.ModelProto = convert_float_to_float16(model, keep_io_types=True)
    OnnxModel.graph_topological_sort(converted.graph)  # it appends its casts at the end
    return converted
