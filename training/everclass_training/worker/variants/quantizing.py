"""A float32 graph in int8.

Linear layers get 8-bit weights, and their inputs are scaled to 8 bits image by image, so nothing is
ever clipped. Channels of very different sizes would waste those bits, so they are first evened out
against the weights (SmoothQuant: Xiao and others, 2023). Made-up pictures give the sizes.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnxscript import ir
from onnxscript.rewriter import rewrite
from onnxscript.rewriter.pattern import RewriteRule

from everclass_core.cache.arrays import Array
from everclass_core.inference.engine import Engine
from everclass_training.worker.variants.fusing import (
    CONTRIB,
    array_of,
    constants,
    linear,
    read_fused,
    written,
)
from everclass_training.worker.variants.refilling import Template, derived

_MIN_ROWS = 8  # a layer on the class token alone costs little, and its errors are not averaged
_SHARE_FOR_WEIGHTS = 0.5


def in_int8(onnx: bytes, examples: Array) -> bytes | None:
    """Quantises a graph, given a batch of its inputs. None if it has no layer that would gain."""
    model = read_fused(onnx)
    return written(model) if _quantize(model, examples) else None


def int8_template(onnx: bytes, examples: Array) -> Template | None:
    """The same, as a template for all graphs that differ from this one in their weights alone."""
    model = read_fused(onnx, traced=True)
    return Template.of(onnx, model, written(model)) if _quantize(model, examples) else None


def _quantize(model: ir.Model, examples: Array) -> bool:
    if not (ranges := _input_ranges(model, examples)):
        return False
    # Plain backgrounds give tokens that differ only by their faint position signal, which the
    # first MLP of a trunk must not round away.
    first_mlp = None
    gelu = next((node for node in model.graph if node.op_type == "Gelu"), None)
    if gelu and examples.dtype == np.uint8:
        ranges.pop(gelu.outputs[0], None)
        first_mlp = gelu.predecessors()[0].inputs[0]
    for rows, (low, high) in ranges.items():
        _smooth(rows, low, high, 1 if rows is first_mlp else _SHARE_FOR_WEIGHTS)
    chosen = {rows.name for rows in ranges}
    rewrite(model, [RewriteRule(linear, _quantized, lambda _, rows, **__: rows.name in chosen)])
    ir.passes.common.CommonSubexpressionEliminationPass()(model)  # an input is scaled only once
    return True


def _layer_inputs(model: ir.Model) -> dict[Any, int]:
    """Returns the inputs of the linear layers, with their widths."""
    layers = (node for node in model.graph if node.op_type == "Linear")
    return {layer.inputs[0]: len(array_of(layer.inputs[1])) for layer in layers}


def _input_ranges(model: ir.Model, examples: Array) -> dict[ir.Value, tuple[Array, Array]]:
    """Measures each channel's usual least and greatest value, for each input of linear layers."""
    if not (widths := _layer_inputs(model)):
        return {}
    copy = model.clone()
    op, measures = ir.tape.Tape(copy.graph).op, []
    first_axis = op("Constant", [], {"value_ints": [0]})
    for value, width in _layer_inputs(copy).items():
        rows = op("Reshape", [value, op("Constant", [], {"value_ints": [-1, width]})])
        for extreme in ("ReduceMin", "ReduceMax"):
            measures.append(op(extreme, [rows, first_axis], {"keepdims": 0}))
        measures.append(op("Cast", [op("Shape", [rows], {"end": 1})], {"to": ir.DataType.FLOAT}))
    copy.graph.outputs[0] = op("Concat", measures, {"axis": 0})
    measure = Engine("cpu").load(written(copy))
    usual = np.mean([measure(example[None]) for example in examples], axis=0)
    ends = np.cumsum([2 * width + 1 for width in widths.values()])
    return {
        value: (own[:width], own[width:-1])
        for (value, width), own in zip(widths.items(), np.split(usual, ends[:-1]), strict=True)
        if own[-1] >= _MIN_ROWS
    }


def _smooth(rows: ir.Value, low: Array, high: Array, share: float) -> None:
    """Centres and scales each channel, where the layer before can do so at no cost."""
    source, layers = rows.producer(), rows.consumers()
    if source is None or rows.is_graph_output() or any(n.op_type != "Linear" for n in layers):
        return
    if source.op_type == "MultiHeadAttention":  # it averages the values, so a change passes through
        source = source.predecessors()[2]
    elif source.op_type != "LayerNormalization" or source.attributes.get_int("axis", -1) != -1:
        return
    own = [array_of(each) for each in source.inputs[1:]]
    if sum(each.size > 0 for each in own) != 2:  # a weight and a bias
        return
    weights = np.abs(np.concatenate([array_of(each.inputs[1]) for each in layers], axis=1))
    weight_sizes = np.sqrt(np.mean((weights / weights.max(axis=0).clip(1e-12)) ** 2, axis=1))
    centre, reach = (high + low) / 2, (high - low) / 2
    scale = reach.clip(1e-4) ** share / weight_sizes.clip(1e-6) ** (1 - share)
    _change_weight_and_bias(source, lambda weight, bias: (weight / scale, (bias - centre) / scale))
    for layer in layers:
        _change_weight_and_bias(
            layer, lambda weight, bias: (weight * scale[:, None], bias + centre @ weight)
        )


def _change_weight_and_bias(node: ir.Node, step: Callable[..., Sequence[Array]]) -> None:
    """Gives it new constants, since other nodes may share the present ones."""
    tensors = derived(step, *(each and each.const_value for each in node.inputs[1:]))
    for at, tensor in enumerate(tensors, start=1):
        node.prepend(constant := ir.node("Constant", [], {"value": tensor}))
        constant.outputs[0].const_value = tensor
        node.replace_input_with(at, constant.outputs[0])


def _quantized(op: Any, rows: ir.Value, weight: ir.Value, bias: ir.Value) -> Any:
    integers, scale, zero = op.DynamicQuantizeLinear(rows, _outputs=3)
    rounded, steps = constants(op, round_weights, weight)
    return op.MatMulIntegerToFloat(
        integers, rounded, scale, steps, zero, None, bias, _domain=CONTRIB
    )


def round_weights(weight: Array) -> tuple[Array, Array]:
    """Returns the int8 weights, and each column's step.

    Without VNNI, x86 adds the products of two neighbouring rows in 16 bits, which saturate. So no
    such pair may sum to more than 128. That costs less than the usual remedy, a whole bit.
    """
    pairs = np.add.reduceat(weight, np.arange(0, len(weight), 2))
    largest = np.maximum(np.abs(weight).max(axis=0), np.abs(pairs).max(axis=0))
    steps = (largest.clip(1e-12) / 127).astype(np.float32)
    return np.round(weight / steps).astype(np.int8), steps
