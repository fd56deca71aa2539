"""An ONNX graph in a form that is easy to rewrite: nodes in order, and weights as arrays."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

CONTRIB = "com.microsoft"
"""The domain of ONNX Runtime's own operators."""


@dataclass(eq=False)
class Node:
    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    domain: str = ""

    @property
    def output(self) -> str:
        return self.outputs[0]


class EditableGraph:
    """Whatever follows from weights alone is computed on reading. Nodes that an edit leaves
    unused need not be removed: writing drops them."""

    def __init__(self, data: bytes) -> None:
        model = onnx.load_from_string(data)
        self.constants = {w.name: numpy_helper.to_array(w) for w in model.graph.initializer}
        self.nodes: list[Node] = []
        opsets = {each.domain: each.version for each in model.opset_import}
        for node in model.graph.node:
            if all(name in self.constants for name in node.input):
                given = {name: self.constants[name] for name in node.input}
                values: Any = ReferenceEvaluator(node, opsets=opsets).run(None, given)
                self.constants.update(zip(node.output, values, strict=True))
            else:
                attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
                self.nodes.append(
                    Node(node.op_type, [*node.input], [*node.output], attributes, node.domain)
                )
        self._opsets, self._ir_version = opsets | {CONTRIB: 1}, model.ir_version
        # Copies, since a part of a message keeps all of it in memory.
        self._input, self._output = (
            onnx.ValueInfoProto.FromString(each[0].SerializeToString())
            for each in (model.graph.input, model.graph.output)
        )
        self._numbers = itertools.count()

    def new_name(self) -> str:
        return f"edited_{next(self._numbers)}"

    def constant(self, value: Any) -> str:
        self.constants[name := self.new_name()] = np.asarray(value)
        return name

    def find(self, op: str) -> list[Node]:
        return [node for node in self.nodes if node.op == op]

    def producer(self, name: str) -> Node | None:
        return next((node for node in self.nodes if name in node.outputs), None)

    def consumers(self, name: str) -> list[Node]:
        return [node for node in self.nodes if name in node.inputs]

    def is_output(self, name: str) -> bool:
        return bool(name == self._output.name)

    def replace(self, node: Node, successors: Iterable[Node]) -> None:
        at = self.nodes.index(node)
        self.nodes[at : at + 1] = successors

    def drop_unused(self) -> None:
        self.nodes = _needed_for(self.nodes, self._output.name)
        used = {name for node in self.nodes for name in node.inputs}
        self.constants = {name: each for name, each in self.constants.items() if name in used}

    def to_bytes(self, nodes: Sequence[Node], output: str | None = None) -> bytes:
        """With `nodes` in place of its own and, if one is named, another output."""
        described = helper.make_empty_tensor_value_info(output) if output else self._output
        kept = _needed_for(nodes, described.name)
        used = {name for node in kept for name in node.inputs}
        graph = helper.make_graph(
            [
                helper.make_node(n.op, n.inputs, n.outputs, domain=n.domain, **n.attributes)
                for n in kept
            ],
            "variant",
            [self._input],
            [described],
            [
                numpy_helper.from_array(v, name)
                for name, v in self.constants.items()
                if name in used
            ],
        )
        opsets = [helper.make_opsetid(*each) for each in self._opsets.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=self._ir_version)
        return bytes(model.SerializeToString())


def _needed_for(nodes: Sequence[Node], output: str) -> list[Node]:
    wanted, kept = {output}, []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs):
            wanted.update(node.inputs)
            kept.append(node)
    return kept[::-1]
