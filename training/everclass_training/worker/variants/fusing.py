"""Finding a transformer's linear layers and attention among the exporter's small operators.

These rewrites change no result beyond rounding. What they do not recognise stays as it is.
"""

import numpy as np

from everclass_core.arrays import Array
from everclass_training.worker.variants.editing import CONTRIB, EditableGraph, Node

LINEAR = "Linear"
"""Not an ONNX operator. Its inputs are rows, a weight of (inputs, outputs), and a bias."""

ATTENTION = "MultiHeadAttention"


def fuse_linear_layers(graph: EditableGraph) -> None:
    """A product with a weight, with any bias and layer scale that follow it."""
    for node in graph.find("MatMul"):
        weight = graph.constants.get(node.inputs[1])
        if weight is None or weight.ndim != 2 or weight.dtype != np.float32:
            continue
        bias, output = np.zeros(weight.shape[1], np.float32), node.output
        while following := _by_column(graph, output, len(bias)):
            step, values = following
            if step.op == "Mul":
                weight, bias = weight * values, bias * values
            else:
                bias = bias + values
            graph.replace(step, [])
            output = step.output
        graph.replace(node, [linear(graph, node.inputs[0], weight, bias, output)])


def linear(graph: EditableGraph, rows: str, weight: Array, bias: Array, output: str) -> Node:
    return Node(LINEAR, [rows, graph.constant(weight), graph.constant(bias)], [output])


def _by_column(graph: EditableGraph, name: str, width: int) -> tuple[Node, Array] | None:
    match graph.consumers(name):
        case [Node("Add" | "Mul") as step] if not graph.is_output(name):
            for each in step.inputs:
                if each in graph.constants and graph.constants[each].shape == (width,):
                    return step, graph.constants[each]
    return None


def fuse_attention(graph: EditableGraph) -> None:
    """timm's plain attention becomes three linear layers and one operator, which transposes
    nothing and never holds all the scores."""
    for end in graph.find("Reshape"):
        if (found := _attention_ending_in(graph, end)) is None:
            continue
        joint, heads, scale = found
        weights, biases = (np.split(graph.constants[name], 3, -1) for name in joint.inputs[1:])
        parts = [
            linear(graph, joint.inputs[0], weight, bias, graph.new_name())
            for weight, bias in zip(weights, biases, strict=True)
        ]
        attributes = {"num_heads": heads, "scale": scale}
        fused = Node(ATTENTION, [each.output for each in parts], end.outputs, attributes, CONTRIB)
        graph.replace(end, [*parts, fused])
    graph.drop_unused()


def _attention_ending_in(graph: EditableGraph, end: Node) -> tuple[Node, int, float] | None:
    """The layer that gives query, key and value; the number of heads; and the scores' scale."""

    def back(node: Node | None, *ops: str, by: int = 0) -> Node | None:
        """Through the input `by`, and from there on through first inputs."""
        for op in ops:
            node, by = node and graph.producer(node.inputs[by]), 0
            if node is None or node.op != op:
                return None
        return node

    def permutes(node: Node | None, *order: int) -> bool:
        return node is not None and node.attributes.get("perm") == list(order)

    def constant(node: Node | None, at: int = 1) -> list[float]:
        return np.ravel(graph.constants.get(node.inputs[at], [])).tolist() if node else []

    mixing = back(end, "Transpose", "MatMul")
    softmax = back(mixing, "Softmax")
    scores = back(softmax, "MatMul")
    scaling, turning = back(scores, "Mul"), back(scores, "Transpose", by=1)
    thirds = [
        back(scaling, "Squeeze", "Slice"),
        back(turning, "Squeeze", "Slice"),
        back(mixing, "Squeeze", "Slice", by=1),
    ]
    split = back(thirds[0], "Transpose")
    shape, joint = constant(back(split, "Reshape")), back(split, "Reshape", LINEAR)
    if (
        joint
        and softmax
        and softmax.attributes == {"axis": -1}
        and all(back(each, "Transpose") is split for each in thirds)
        and [constant(each) for each in thirds] == [[0], [1], [2]]
        and permutes(split, 2, 0, 3, 1, 4)
        and permutes(turning, 0, 1, 3, 2)
        and permutes(back(end, "Transpose"), 0, 2, 1, 3)
        and len(shape) == 5
        and constant(end)[1:] == [shape[1], shape[3] * shape[4]]
        and len(scale := constant(scaling)) == 1
    ):
        return joint, int(shape[3]), scale[0]
    return None
