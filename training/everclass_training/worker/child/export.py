"""Exporting a backbone's trunk and top to ONNX, and checking the result against torch."""

import copy
import logging
import warnings

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from everclass_core.graph import Graph
from everclass_core.head import unit
from everclass_core.images import Pixels
from everclass_training.learning.arithmetic import unfuse_attention
from everclass_training.learning.backbones.contract import Backbone, Trunk, to_images
from everclass_training.learning.recipes import Precision
from everclass_training.worker.child.precision import in_precision


class _TrunkOnPixels(nn.Module):
    def __init__(self, trunk: Trunk) -> None:
        super().__init__()
        self.trunk = trunk

    def forward(self, pixels: Tensor) -> Tensor:
        activations: Tensor = self.trunk(to_images(pixels))
        return activations


def export_trunk(backbone: Backbone, precision: Precision) -> bytes:
    model = _export(_TrunkOnPixels(backbone.trunk), _blank(backbone), "pixels", "activations")
    return in_precision(model, precision)


def export_top(backbone: Backbone, precision: Precision) -> bytes:
    activations = _TrunkOnPixels(backbone.trunk)(_blank(backbone))
    return in_precision(_export(backbone.top, activations, "activations", "embeddings"), precision)


@torch.no_grad()
def export_error(backbone: Backbone, trunk: Graph, top: Graph, pixels: Pixels) -> float:
    """The largest distance between torch's and ONNX Runtime's unit embeddings; at most 2."""
    inputs = torch.from_numpy(pixels).to(backbone.trunk.mean.device)
    expected = backbone.eval()(inputs).cpu().numpy()
    served = np.concatenate([trunk.feed(top, image[None]) for image in pixels])
    distances = np.linalg.norm(unit(served) - unit(expected), axis=1)
    return float(np.nan_to_num(distances, nan=2).max())


def _blank(backbone: Backbone) -> Tensor:
    # Two images: from an example of one, the exporter would fix the batch size at 1.
    shape = (2, backbone.image_size, backbone.image_size, 3)
    return torch.zeros(shape, dtype=torch.uint8, device=backbone.trunk.mean.device)


def _export(
    module: nn.Module, example: Tensor, input_name: str, output_name: str
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    module = copy.deepcopy(module).cpu().eval()
    unfuse_attention(module)  # the exporter cannot translate it for every timm model
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            module,
            (example.cpu(),),
            input_names=[input_name],
            output_names=[output_name],
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of the exporting machine
    model: onnx.ModelProto = program.model_proto
    return model
