"""Exporting a backbone's trunk and top to ONNX, and checking the result against torch."""

import copy
import logging
import warnings

import numpy as np
import torch
from torch import Tensor, nn

from everclass_core.imaging.decoding import Pixels
from everclass_core.imaging.patterns import example_pixels
from everclass_core.inference.engine import Graph, in_float16
from everclass_core.inference.head import unit
from everclass_training.learning.backbones.contract import Backbone, Trunk, to_images
from everclass_training.learning.phases.arithmetic import unfuse_attention
from everclass_training.worker.variants.quantizing import in_int8


class _TrunkOnPixels(nn.Module):
    def __init__(self, trunk: Trunk) -> None:
        super().__init__()
        self.trunk = trunk

    def forward(self, pixels: Tensor) -> Tensor:
        activations: Tensor = self.trunk(to_images(pixels))
        return activations


def export_trunk(backbone: Backbone, dtype: str) -> bytes:
    trunk = _TrunkOnPixels(backbone.trunk)
    return _export(trunk, _examples(backbone, dtype), dtype, "pixels", "activations")


def export_top(backbone: Backbone, dtype: str) -> bytes:
    activations = _TrunkOnPixels(backbone.trunk)(_examples(backbone, dtype))
    return _export(backbone.top, activations, dtype, "activations", "embeddings")


@torch.no_grad()
def export_error(backbone: Backbone, trunk: Graph, top: Graph, pixels: Pixels) -> float:
    """The largest distance between torch's and ONNX Runtime's unit embeddings; at most 2."""
    inputs = torch.from_numpy(pixels).to(backbone.trunk.mean.device)
    expected = backbone.eval()(inputs).cpu().numpy()
    served = np.concatenate([trunk.feed(top, image[None]) for image in pixels])
    distances = np.linalg.norm(unit(served) - unit(expected), axis=1)
    return float(np.nan_to_num(distances, nan=2).max())


def _examples(backbone: Backbone, dtype: str) -> Tensor:
    size = backbone.image_size
    # At least two images: from an example of one, the exporter would fix the batch size at 1.
    pixels = example_pixels(size) if dtype == "int8" else np.zeros((2, size, size, 3), "u1")
    return torch.from_numpy(pixels).to(backbone.trunk.mean.device)


def _export(
    module: nn.Module, examples: Tensor, dtype: str, input_name: str, output_name: str
) -> bytes:
    """Returns the module's graph in `dtype`. Its input and its output keep their types."""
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
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of the exporting machine
    model = in_float16(program.model_proto) if dtype == "float16" else program.model_proto
    graph = bytes(model.SerializeToString())
    return (dtype == "int8" and in_int8(graph, examples.cpu().numpy())) or graph
