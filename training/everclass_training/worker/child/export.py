"""Exporting a backbone's trunk and top to ONNX, and checking the result against torch.

An export takes longer than a small phase. So a float32 top keeps each of torch's weights as it is,
under its own name, and the next phase only puts new values into that graph. ONNX Runtime folds them
(transposes, batch norms) when it loads the graph.
"""

import copy
import logging
import warnings
from collections.abc import Collection

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from everclass_core.cache.arrays import Array
from everclass_core.imaging.decoding import Pixels
from everclass_core.imaging.patterns import example_pixels
from everclass_core.inference.engine import Graph, in_float16
from everclass_core.inference.head import unit
from everclass_training.learning.backbones.contract import Backbone, Trunk, to_images
from everclass_training.learning.phases.arithmetic import unfuse_attention

_REFILLABLE = onnx.StringStringEntryProto(key="weights", value="named")


class _TrunkOnPixels(nn.Module):
    def __init__(self, trunk: Trunk) -> None:
        super().__init__()
        self.trunk = trunk

    def forward(self, pixels: Tensor) -> Tensor:
        activations: Tensor = self.trunk(to_images(pixels))
        return activations


def export_trunk(backbone: Backbone, dtype: str) -> bytes:
    trunk = _TrunkOnPixels(backbone.trunk)
    examples = _examples(backbone, dtype)
    return _in_dtype(_export(trunk, examples, "pixels", "activations"), dtype, examples)


def export_top(backbone: Backbone, dtype: str) -> bytes:
    activations = _TrunkOnPixels(backbone.trunk)(_examples(backbone, dtype))
    refillable = dtype in (
        "auto",
        "float32",
    )  # the others are made from weights that are already folded
    model = _export(backbone.top, activations, "activations", "embeddings", refillable)
    return _in_dtype(model, dtype, activations)


def refill_top(backbone: Backbone, earlier: bytes) -> bytes | None:
    """Puts the top's weights into an earlier graph of it. None if that graph cannot take them."""
    model = onnx.load_from_string(earlier)
    if _REFILLABLE not in model.metadata_props:
        return None
    top, used = backbone.top, {name for node in model.graph.node for name in node.input}
    stored = {each.name: each for each in model.graph.initializer if each.name in used}
    if any(each.requires_grad and name not in stored for name, each in top.named_parameters()):
        return None
    for name, tensor in top.state_dict().items():
        if name in stored:
            new = onnx.numpy_helper.from_array(tensor.cpu().numpy())
            if (new.dims, new.data_type) != (stored[name].dims, stored[name].data_type):
                return None
            stored[name].raw_data = new.raw_data
    return bytes(model.SerializeToString())


@torch.no_grad()
def export_error(
    backbone: Backbone, pixels: Pixels | None, activations: Array, top: Graph
) -> float:
    """The largest distance between torch's and ONNX Runtime's unit embeddings; at most 2.

    `activations` are what the served trunk makes of `pixels`. Without those, only the tops are
    compared.
    """
    part, inputs = (backbone.top, activations) if pixels is None else (backbone, pixels)
    expected = part.eval()(torch.from_numpy(inputs).to(backbone.trunk.mean.device)).cpu().numpy()
    served = np.concatenate([top(each[None]) for each in activations])
    distances = np.linalg.norm(unit(served) - unit(expected), axis=1)
    return float(np.nan_to_num(distances, nan=2).max())


def _examples(backbone: Backbone, dtype: str) -> Tensor:
    size = backbone.image_size
    # At least two images: from an example of one, the exporter would fix the batch size at 1.
    pixels = example_pixels(size) if dtype == "int8" else np.zeros((2, size, size, 3), "u1")
    return torch.from_numpy(pixels).to(backbone.trunk.mean.device)


def _export(
    module: nn.Module, examples: Tensor, input_name: str, output_name: str, refillable: bool = False
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    module = copy.deepcopy(module).cpu().eval()
    unfuse_attention(module)  # the exporter cannot translate it for every timm model
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            module,
            (examples[:2].cpu(),),
            input_names=[input_name],
            output_names=[output_name],
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
            dynamo=True,
            optimize=not refillable,
            verbose=False,
        )
        assert program is not None
        if refillable:
            _optimise_without_weights(program, module.state_dict().keys())
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of the exporting machine
    model: onnx.ModelProto = program.model_proto
    return model


def _optimise_without_weights(program: torch.onnx.ONNXProgram, names: Collection[str]) -> None:
    """Hides the weights from the optimiser, which would fold them, merge equal ones and drop a bias
    that is still zero."""
    graph, hidden = program.model.graph, {}
    for name in [name for name in graph.initializers if name in names]:
        weight = graph.initializers.pop(name)
        hidden[name], weight.const_value = weight.const_value, None
        graph.inputs.append(weight)
    program.optimize()
    graph = program.model.graph
    weights = graph.inputs[1:]
    del graph.inputs[1:]
    for weight in weights:
        weight.const_value = hidden[str(weight.name)]
        graph.register_initializer(weight)
    program.model.metadata_props[_REFILLABLE.key] = _REFILLABLE.value


def _in_dtype(model: onnx.ModelProto, dtype: str, examples: Tensor) -> bytes:
    """Returns the graph's file. Its input and its output keep their types."""
    graph = bytes((in_float16(model) if dtype == "float16" else model).SerializeToString())
    if dtype != "int8":
        return graph
    from everclass_training.worker.variants.quantizing import in_int8  # slow to import

    return in_int8(graph, examples.cpu().numpy()) or graph
