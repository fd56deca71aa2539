"""A float32 graph in int8.

Linear layers get 8-bit weights, and their inputs are scaled to 8 bits image by image, so nothing is
ever clipped. Channels of very different sizes would waste those bits, so they are first evened out
against the weights (SmoothQuant: Xiao and others, 2023). Made-up pictures give the sizes.
"""

from collections.abc import Sequence

import numpy as np

from everclass_core.arrays import Array
from everclass_core.graph import Engine
from everclass_training.worker.variants.editing import CONTRIB, EditableGraph, Node
from everclass_training.worker.variants.fusing import (
    ATTENTION,
    LINEAR,
    fuse_attention,
    fuse_linear_layers,
)

_MIN_ROWS = 8  # a layer on the class token alone costs little, and its errors are not averaged
_SHARE_FOR_WEIGHTS = 0.5


def in_int8(onnx: bytes, examples: Array) -> bytes | None:
    """None if it has no layer that would gain. `examples` are a batch of its inputs."""
    graph = EditableGraph(onnx)
    fuse_linear_layers(graph)
    fuse_attention(graph)
    if not (ranges := _input_ranges(graph, examples)):
        return None
    # Plain backgrounds give tokens that differ only by their faint position signal, which the
    # first MLP of a trunk must not round away.
    first = next(iter(graph.find("Gelu")), None) if examples.dtype == np.uint8 else None
    expanding = first and graph.producer(first.inputs[0])
    if first:
        ranges.pop(first.output, None)
    for rows, (low, high) in ranges.items():
        is_first = expanding is not None and expanding.inputs[0] == rows
        _smooth(graph, rows, low, high, 1 if is_first else _SHARE_FOR_WEIGHTS)
    for rows in ranges:
        _quantize_layers_on(graph, rows)
    return graph.to_bytes(_spelled_out(graph))


def _input_ranges(graph: EditableGraph, examples: Array) -> dict[str, tuple[Array, Array]]:
    """For each input of linear layers, every channel's usual least and greatest value."""
    layers = graph.find(LINEAR)
    widths = {each.inputs[0]: len(graph.constants[each.inputs[1]]) for each in layers}
    if not widths:
        return {}
    nodes, first_axis, measures = _spelled_out(graph), graph.constant([0]), []

    def add(op: str, *inputs: str, **attributes: int) -> str:
        nodes.append(Node(op, list(inputs), [graph.new_name()], attributes))
        return nodes[-1].output

    for name, width in widths.items():
        rows = add("Reshape", name, graph.constant([-1, width]))
        measures += [add(op, rows, first_axis, keepdims=0) for op in ("ReduceMin", "ReduceMax")]
        measures.append(add("Cast", add("Shape", rows, end=1), to=1))
    measure = Engine("cpu").load(graph.to_bytes(nodes, add("Concat", *measures, axis=0)))
    usual = np.mean([measure(example[None]) for example in examples], axis=0)
    ends = np.cumsum([2 * width + 1 for width in widths.values()])
    return {
        name: (own[:width], own[width:-1])
        for (name, width), own in zip(widths.items(), np.split(usual, ends[:-1]), strict=True)
        if own[-1] >= _MIN_ROWS
    }


def _smooth(graph: EditableGraph, rows: str, low: Array, high: Array, share: float) -> None:
    """Centres and scales each channel, where the layer before can do so at no cost."""
    source, layers = graph.producer(rows), graph.consumers(rows)
    if source is None or graph.is_output(rows) or any(each.op != LINEAR for each in layers):
        return
    if source.op == ATTENTION:  # it averages the values, so a change of them passes through
        source = graph.producer(source.inputs[2])
        assert source is not None
    elif source.op != "LayerNormalization" or source.attributes.get("axis", -1) != -1:
        return
    if not (own := _constants_of(graph, source)):
        return
    weights = np.abs(np.concatenate([graph.constants[each.inputs[1]] for each in layers], axis=1))
    weight_sizes = np.sqrt(np.mean((weights / weights.max(axis=0).clip(1e-12)) ** 2, axis=1))
    centre, reach = (high + low) / 2, (high - low) / 2
    scale = reach.clip(1e-4) ** share / weight_sizes.clip(1e-6) ** (1 - share)
    source.inputs[1:] = graph.constant(own[0] / scale), graph.constant((own[1] - centre) / scale)
    for layer in layers:
        weight, bias = _constants_of(graph, layer)
        layer.inputs[1:] = map(graph.constant, (weight * scale[:, None], bias + centre @ weight))


def _constants_of(graph: EditableGraph, node: Node) -> Sequence[Array]:
    """Its weight and its bias, or nothing unless it has both."""
    found = [graph.constants[name] for name in node.inputs[1:] if name in graph.constants]
    return found if len(found) == 2 else ()


def _quantize_layers_on(graph: EditableGraph, rows: str) -> None:
    layers = [each for each in graph.consumers(rows) if each.op == LINEAR]
    shared = Node("DynamicQuantizeLinear", [rows], [graph.new_name() for _ in range(3)])
    graph.replace(layers[0], [shared, layers[0]])
    integers, scale, zero = shared.outputs
    for layer in layers:
        weight, steps = map(graph.constant, round_weights(graph.constants[layer.inputs[1]]))
        inputs = [integers, weight, scale, steps, zero, "", layer.inputs[2]]
        graph.replace(layer, [Node("MatMulIntegerToFloat", inputs, layer.outputs, {}, CONTRIB)])


def round_weights(weight: Array) -> tuple[Array, Array]:
    """The int8 weights, and each column's step.

    Without VNNI, x86 adds the products of two neighbouring rows in 16 bits, which saturate. So no
    such pair may sum to more than 128. That costs less than the usual remedy, a whole bit.
    """
    pairs = np.add.reduceat(weight, np.arange(0, len(weight), 2))
    largest = np.maximum(np.abs(weight).max(axis=0), np.abs(pairs).max(axis=0))
    steps = (largest.clip(1e-12) / 127).astype(np.float32)
    return np.round(weight / steps).astype(np.int8), steps


def _spelled_out(graph: EditableGraph) -> list[Node]:
    """Its nodes, with the linear layers that are still in float32 as ONNX has them."""
    nodes = []
    for node in graph.nodes:
        if node.op == LINEAR:
            product = Node("MatMul", node.inputs[:2], [graph.new_name()])
            nodes += [product, Node("Add", [product.output, node.inputs[2]], node.outputs)]
        else:
            nodes.append(node)
    return nodes
