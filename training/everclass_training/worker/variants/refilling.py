"""Putting a new top's weights into the int8 graph that was made of an earlier one.

While a graph is rewritten, each constant that follows from its weights remembers how. The same
arithmetic on other weights then gives that graph's variant, with no rewriting and no measuring.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import onnx
from onnxscript import ir

from everclass_core.blobs.files import digest_of
from everclass_core.cache.arrays import Array

_MIN_WEIGHTS = 11  # smaller constants may be merged or become attributes, so they must not change

_Known = dict[object, Any]  # the weights by name, and each step's results
_Formula = Callable[[_Known], Array]


class Traced(ir.Tensor[Array]):
    """A constant with the formula that gives it from the graph's weights."""

    def __init__(self, array: Array, formula: _Formula) -> None:
        super().__init__(array)
        self.formula = formula


def trace_weights(model: ir.Model) -> None:
    for name, value in model.graph.initializers.items():
        if (tensor := value.const_value) and _is_weight(tensor.dtype, tensor.shape.numpy()):
            value.const_value = Traced(tensor.numpy(), operator.itemgetter(name))


def derived(step: Callable[..., Sequence[Array]], *sources: Any) -> list[Any]:
    """Applies `step` to constant tensors. Its results are traced if any of them is."""
    arrays = step(*(each.numpy() for each in sources))
    if not any(isinstance(each, Traced) for each in sources):
        return [ir.tensor(each) for each in arrays]
    formulas, key = [_formula(each) for each in sources], object()

    def result(position: int, known: _Known) -> Array:
        if key not in known:
            known[key] = step(*(formula(known) for formula in formulas))
        array: Array = known[key][position]
        return array

    return [Traced(each, functools.partial(result, at)) for at, each in enumerate(arrays)]


@dataclass(frozen=True)
class Template:
    """A rewritten graph without its weights, and how they follow from those of the original."""

    structure: str  # of the original
    graph: bytes
    formulas: dict[str, _Formula]

    @classmethod
    def of(cls, original: bytes, rewritten: ir.Model, file: bytes) -> "Template":
        tensors = {name: each.const_value for name, each in rewritten.graph.initializers.items()}
        formulas = {name: t.formula for name, t in tensors.items() if isinstance(t, Traced)}
        model = onnx.load_from_string(file)
        for each in model.graph.initializer:
            if each.name in formulas:
                each.ClearField("raw_data")
        return cls(_taken_apart(original)[0], model.SerializeToString(), formulas)

    def refilled(self, other: bytes) -> bytes | None:
        """The rewritten form of `other`, if only its weights differ from the original's."""
        structure, known = _taken_apart(other)
        if structure != self.structure:
            return None
        model = onnx.load_from_string(self.graph)
        for each in model.graph.initializer:
            if each.name in self.formulas:
                each.raw_data = self.formulas[each.name](known).tobytes()
        return bytes(model.SerializeToString())


def _taken_apart(data: bytes) -> tuple[str, _Known]:
    """The digest of a graph without its weights, and those by name."""
    model, weights = onnx.load_from_string(data), _Known()
    for each in model.graph.initializer:
        if _is_weight(each.data_type, each.dims):
            weights[each.name] = onnx.numpy_helper.to_array(each)
            each.ClearField("raw_data")
    return digest_of(model.SerializeToString()), weights


def _is_weight(dtype: int, shape: Sequence[int]) -> bool:
    return dtype == ir.DataType.FLOAT and math.prod(shape) >= _MIN_WEIGHTS


def _formula(tensor: Any) -> _Formula:
    if isinstance(tensor, Traced):
        return tensor.formula
    array = tensor.numpy()
    return lambda _: array
