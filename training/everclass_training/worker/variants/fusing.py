"""Reading a graph with its linear layers and attention as one operator each, and writing it back.

These rewrites change no result beyond rounding. What they do not recognise stays as it is.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnxscript import ir, optimizer
from onnxscript.rewriter import rewrite
from onnxscript.rewriter.pattern import RewriteRule

from everclass_core.cache.arrays import Array
from everclass_core.inference.engine import REPLAYABLE, in_float16
from everclass_training.worker.variants.refilling import Traced, derived, trace_weights

CONTRIB = "com.microsoft"
"""The domain of ONNX Runtime's own operators."""


def read_fused(data: bytes, *, traced: bool = False) -> ir.Model:
    """Parses a graph, computes what follows from its constants alone, and fuses its layers."""
    model = ir.from_proto(onnx.load_from_string(data))
    if traced:
        trace_weights(model)
    optimizer.fold_constants(model, should_fold=_is_untraced, output_size_limit=sys.maxsize)
    for rule in (
        RewriteRule(lambda op, weight: op.Transpose(weight, perm=[1, 0]), _transposed),
        RewriteRule(_product, _as_linear),
        _absorbing("Add"),
        _absorbing("Mul"),
        RewriteRule(_attention, _as_one_operator),
    ):
        rewrite(model, [rule])
    return model


def written(model: ir.Model) -> bytes:
    """Spells out the model's `Linear` layers in ONNX's own operators, and returns it as a file."""
    rule = RewriteRule(linear, lambda op, rows, weight, bias: op.Add(op.MatMul(rows, weight), bias))
    rewrite(model, [rule])
    ir.passes.common.LiftConstantsToInitializersPass(size_limit=0)(model)
    proto = ir.to_proto(model)
    del proto.graph.value_info[:]
    return bytes(proto.SerializeToString())


def in_fused_float16(data: bytes) -> bytes:
    """Makes a graph for a GPU, where fused attention in float16 runs as flash attention."""
    model = in_float16(onnx.load_from_string(written(read_fused(data))))
    model.doc_string = REPLAYABLE
    return bytes(model.SerializeToString())


def linear(op: Any, rows: Any, weight: Any, bias: Any) -> Any:
    """Makes or matches a `Linear`, which is no ONNX operator. Its weight is (inputs, outputs)."""
    return op.Linear(rows, weight, bias)


def constants(op: Any, step: Callable[..., Sequence[Array]], *values: ir.Value) -> list[ir.Value]:
    """Makes constants of what `step` computes from other constants."""
    tensors = derived(step, *(each.const_value for each in values))
    return [op.Constant(value=each) for each in tensors]


def array_of(value: ir.Value | None) -> Array:
    """Returns a constant's values, and for anything else an empty array."""
    return value.const_value.numpy() if value and value.const_value else np.empty(0)


def _is_untraced(node: ir.Node) -> bool:
    return not any(each and isinstance(each.const_value, Traced) for each in node.inputs)


def _transposed(op: Any, weight: ir.Value) -> Any:
    return constants(op, lambda matrix: [matrix.T], weight)[0] if array_of(weight).size else None


def _product(op: Any, rows: Any, weight: Any) -> Any:
    return op.MatMul(rows, weight)


def _as_linear(op: Any, rows: ir.Value, weight: ir.Value) -> Any:
    if (matrix := array_of(weight)).ndim != 2 or matrix.dtype != np.float32:
        return None
    zeros = op.Constant(value=ir.tensor(np.zeros(matrix.shape[1], np.float32)))
    return linear(op, rows, weight, zeros)


def _absorbing(kind: str) -> RewriteRule:
    """Folds the `Add` of a bias, or the `Mul` by a layer scale, into the layer before it."""

    def found(op: Any, rows: Any, weight: Any, bias: Any, step: Any) -> Any:
        return getattr(op, kind)(linear(op, rows, weight, bias), step)

    def absorb(weight: Array, bias: Array, step: Array) -> tuple[Array, Array]:
        return (weight * step, bias * step) if kind == "Mul" else (weight, bias + step)

    def joined(op: Any, rows: ir.Value, weight: ir.Value, bias: ir.Value, step: ir.Value) -> Any:
        if array_of(step).shape != array_of(bias).shape:
            return None
        return linear(op, rows, *constants(op, absorb, weight, bias, step))

    return RewriteRule(found, joined)


def _attention(op: Any, rows: Any, weight: Any, bias: Any, split: Any, scale: Any, end: Any) -> Any:
    """Matches timm's plain attention, as it is exported."""
    heads = op.Transpose(op.Reshape(linear(op, rows, weight, bias), split), perm=[2, 0, 3, 1, 4])
    query, key, value = (op.Squeeze(op.Slice(heads, [n], [n + 1], [0]), [0]) for n in range(3))
    scores = op.MatMul(op.Mul(query, scale), op.Transpose(key, perm=[0, 1, 3, 2]))
    mixed = op.MatMul(op.Softmax(scores, axis=-1), value)
    return op.Reshape(op.Transpose(mixed, perm=[0, 2, 1, 3]), end)


def _as_one_operator(op: Any, rows: ir.Value, **given: ir.Value) -> Any:
    """Three linear layers and an operator that transposes nothing and never holds all scores."""
    split, scale, end = (array_of(given[name]) for name in ("split", "scale", "end"))
    if len(split) != 5 or [*end[1:]] != [split[1], split[3] * split[4]] or scale.size != 1:
        return None
    weights, biases = (
        constants(op, lambda whole: np.split(whole, 3, -1), given[n]) for n in ("weight", "bias")
    )
    parts = [linear(op, rows, *third) for third in zip(weights, biases, strict=True)]
    return op.MultiHeadAttention(
        *parts, num_heads=int(split[3]), scale=scale.item(), _domain=CONTRIB
    )
