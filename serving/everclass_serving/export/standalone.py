"""A version as one ONNX file, with its preprocessing and its labels inside the graph."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, inliner, numpy_helper, version_converter

from everclass_core.api.answers import Metadata, Outputs
from everclass_core.blobs.files import Blobs
from everclass_core.inference.head import LinearHead, VersionHead
from everclass_core.records.versions import Version

node = helper.make_node

_OUTPUT_TYPES = {
    "probabilities": TensorProto.FLOAT,
    "label": TensorProto.STRING,
    "unknown": TensorProto.BOOL,
    "accepted": TensorProto.BOOL,
    "familiarity": TensorProto.FLOAT,
    "class_id": TensorProto.INT64,
}
_LEFT_OUT = {"all": (), "basic": ("accepted", "familiarity", "class_id"), "numeric": ("label",)}
_OLDEST_OPSET = 18  # the first in which a resize can smooth
_LIKE_PILLOW: dict[str, Any] = {
    "mode": "cubic",
    "cubic_coeff_a": -0.5,
    "antialias": 1,
    "exclude_outside": 1,
}


def standalone_onnx(
    version: Version,
    blobs: Blobs,
    metadata: Mapping[int, Metadata] | None = None,
    outputs: Outputs = "all",
) -> bytes:
    """Joins the resize, the trunk, the top and the head into one graph."""
    trunk, top = (
        compose.add_prefix(onnx.load_from_string(blobs.get(digest)), prefix)
        for prefix, digest in (("trunk/", version.trunk_onnx), ("top/", version.top_onnx))
    )
    head = VersionHead.of(version, LinearHead.from_bytes(blobs.get(version.head)))
    labels = [each.label for each in version.classes]
    wanted = {name: kind for name, kind in _OUTPUT_TYPES.items() if name not in _LEFT_OUT[outputs]}
    nodes = [
        *_squash("image", trunk.graph.input[0].name),
        *trunk.graph.node,
        node("Identity", [trunk.graph.output[0].name], [top.graph.input[0].name]),
        *top.graph.node,
        *_classify(top.graph.output[0].name, len(head.columns) - len(labels)),
        *_familiarity(head),
        *(_decide() if "accepted" in wanted else ()),
        *([node("Gather", ["labels", "best"], ["label"])] if "label" in wanted else ()),
    ]
    used = {name for each in nodes for name in each.input}
    constants = ((k, np.asarray(v)) for k, v in _constants(version, head).items() if k in used)
    weights = [
        *trunk.graph.initializer,
        *top.graph.initializer,
        *(numpy_helper.from_array(values, name) for name, values in constants),
    ]
    describe = helper.make_tensor_value_info
    graph = helper.make_graph(
        nodes,
        f"everclass-{version.id}",
        [
            describe("image", TensorProto.UINT8, ["n", "height", "width", 3], "RGB, upright"),
            # The weights are inputs until the end, which spares each conversion a copy of them.
            *(describe(each.name, each.data_type, each.dims) for each in weights),
        ],
        [
            describe(name, kind, ["n", len(labels)] if name == "probabilities" else ["n"])
            for name, kind in wanted.items()
        ],
    )
    model = _in_oldest_versions(
        helper.make_model(
            graph,
            producer_name="everclass",
            model_version=version.id,
            opset_imports={o.domain: o for o in (*trunk.opset_import, *top.opset_import)}.values(),
            functions=[*trunk.functions, *top.functions],
        )
    )
    del model.graph.input[1:], model.graph.value_info[:]
    model.graph.initializer.extend(weights)
    notes = {
        "labels": json.dumps(labels),
        "class_ids": json.dumps([each.id for each in version.classes]),
        "class_metadata": json.dumps(
            [(metadata or {}).get(each.id, {}) for each in version.classes]
        ),
        "version": str(version.id),
        "image_size": str(version.preprocessing.size),
        "calibration": version.calibration.model_dump_json(),
        "preprocessing": version.preprocessing.model_dump_json(),
    }
    helper.set_model_props(model, notes)
    return bytes(model.SerializeToString())


def _in_oldest_versions(model: onnx.ModelProto) -> onnx.ModelProto:
    """Lowers the opset, unless a backbone's operator needs a later one, and then the IR version."""
    with suppress(RuntimeError, version_converter.ConvertError):
        plain = inliner.inline_selected_functions(
            model, [("", "Gelu")], inline_schema_functions=True
        )
        model = version_converter.convert_version(plain, _OLDEST_OPSET)
    model.ir_version = helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
    return model


def _constants(version: Version, head: VersionHead) -> dict[str, Any]:
    size, whitened = version.preprocessing.size, head.layer.whitened
    membership = head.columns[:, None] == np.arange(len(version.classes))
    unmerged = len(head.columns) == len(version.classes)
    order = np.argsort(head.columns) if unmerged else slice(None)
    return {
        "size": np.array([size], np.int64),
        "black": np.float32(0),
        "white": np.float32(255),
        "weight": head.layer.weight[order].T,
        "bias": head.layer.bias[order],
        "membership": membership.astype(np.float32) if not unmerged else 0,
        "means": head.layer.means.T,
        "directions": whitened.directions.T if whitened else 0,
        "lift": whitened.lift if whitened else 0,
        "centre": whitened.centre if whitened else 0,
        "whitening": whitened.whitening if whitened else 0,
        "columns": np.array([1], np.int64),
        "unknown_below": np.float32(head.unknown_below),
        "labels": np.array([each.label for each in version.classes], object),
        "class_ids": np.array([each.id for each in version.classes], np.int64),
        "accept_from": np.float32(head.accept_from),
        "caution": head.caution,
    }


def _decide() -> list[onnx.NodeProto]:
    return [
        node("Gather", ["class_ids", "best"], ["class_id"]),
        node("ReduceMax", ["probabilities", "columns"], ["confidence"], keepdims=0),
        node("ReduceMax", ["probabilities", "columns"], ["highest"], keepdims=1),
        node("Less", ["probabilities", "highest"], ["is_rival"]),
        node("Where", ["is_rival", "probabilities", "black"], ["rivals"]),
        # OpenCV 5.0 refuses this product with a vector. It should: it resizes without smoothing.
        node("MatMul", ["rivals", "caution"], ["doubt"]),
        node("Sub", ["confidence", "doubt"], ["assured"]),
        node("GreaterOrEqual", ["assured", "accept_from"], ["confident"]),
        node("Not", ["unknown"], ["known"]),
        node("And", ["confident", "known"], ["accepted"]),
    ]


def _squash(image: str, pixels: str) -> list[onnx.NodeProto]:
    """Pillow's bicubic resize: across, then down, and back to whole bytes after each."""
    return [
        node("Cast", [image], ["floats"], to=TensorProto.FLOAT),
        node("Transpose", ["floats"], ["planes"], perm=[0, 3, 1, 2]),
        *_resize_last_axis("planes", "narrow"),
        node("Transpose", ["narrow"], ["turned"], perm=[0, 1, 3, 2]),
        *_resize_last_axis("turned", "square"),
        node("Transpose", ["square"], ["upright"], perm=[0, 3, 2, 1]),
        node("Cast", ["upright"], [pixels], to=TensorProto.UINT8),
    ]


def _resize_last_axis(source: str, result: str) -> list[onnx.NodeProto]:
    kept, shape, exact, rounded = (f"{result}/{n}" for n in ("kept", "shape", "exact", "rounded"))
    return [
        node("Shape", [source], [kept], end=3),
        node("Concat", [kept, "size"], [shape], axis=0),
        node("Resize", [source, "", "", shape], [exact], **_LIKE_PILLOW),
        node("Round", [exact], [rounded]),
        node("Clip", [rounded, "black", "white"], [result]),
    ]


def _classify(embeddings: str, merged_rows: int) -> list[onnx.NodeProto]:
    return [
        node("LpNormalization", [embeddings], ["unit"], axis=1),
        node("Gemm", ["unit", "weight", "bias"], ["logits"]),
        node("Softmax", ["logits"], ["by_row"], axis=1),
        node("MatMul", ["by_row", "membership"], ["probabilities"])
        if merged_rows
        else node("Identity", ["by_row"], ["probabilities"]),
        node("ArgMax", ["probabilities"], ["best"], axis=1, keepdims=0),
    ]


def _familiarity(head: VersionHead) -> list[onnx.NodeProto]:
    whitened = [
        node("Sub", ["unit", "centre"], ["centred"]),
        node("MatMul", ["centred", "whitening"], ["whitened"]),
        node("LpNormalization", ["whitened"], ["whitened/unit"], axis=1),
        node("MatMul", ["whitened/unit", "directions"], ["whitened/cosines"]),
        node("ReduceMax", ["whitened/cosines", "columns"], ["whitened/nearest"], keepdims=0),
        node("Add", ["whitened/nearest", "lift"], ["whitened/lifted"]),
        node("Min", ["nearest", "whitened/lifted"], ["familiarity"]),
    ]
    return [
        node("MatMul", ["unit", "means"], ["cosines"]),
        node("ReduceMax", ["cosines", "columns"], ["nearest"], keepdims=0),
        *(whitened if head.layer.whitened else [node("Identity", ["nearest"], ["familiarity"])]),
        node("Less", ["familiarity", "unknown_below"], ["unknown"]),
    ]
