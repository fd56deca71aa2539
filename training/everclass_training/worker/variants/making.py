"""Making the int8 graphs of a trunk and a top."""

from collections.abc import Callable

import numpy as np

from everclass_core.blobs.files import Blobs
from everclass_core.imaging.patterns import example_pixels
from everclass_core.inference.engine import Graph
from everclass_core.inference.head import unit
from everclass_core.records.variants import VariantGraphs
from everclass_core.records.versions import Base

_MAX_GRAPH_MIB = 512  # rewriting holds several copies, in the worker's own process
_NOTHING_TO_GAIN = "The backbone has no linear layers that int8 would speed up."

Load = Callable[[str], Graph]


class NoVariant(Exception):
    """Why these graphs can have none."""


def make_graphs(blobs: Blobs, load: Load, base: Base, int8_trunk: str | None) -> VariantGraphs:
    """Stores the base's graphs in int8. `int8_trunk`, if given, was made for an earlier top."""
    trunk, top = blobs.get(base.trunk_onnx), blobs.get(base.top_onnx)
    if max(len(trunk), len(top)) > _MAX_GRAPH_MIB * 2**20:
        raise NoVariant(f"No variant is made of a graph of over {_MAX_GRAPH_MIB} MiB.")
    if b"MatMul" not in trunk and b"MatMul" not in top:  # known without parsing or running them
        raise NoVariant(_NOTHING_TO_GAIN)
    from everclass_training.worker.variants.quantizing import in_int8  # slow to import

    pixels = example_pixels(base.image_size)
    if int8_trunk is None:
        made = in_int8(trunk, pixels)
        int8_trunk = blobs.put(made) if made else base.trunk_onnx
    activations = load(int8_trunk)(pixels)
    made = in_int8(top, activations)
    int8_top = blobs.put(made) if made else base.top_onnx
    if (int8_trunk, int8_top) == (base.trunk_onnx, base.top_onnx):
        raise NoVariant(_NOTHING_TO_GAIN)
    probe = np.nan_to_num(unit(load(int8_top)(activations[:1]))[0])
    return VariantGraphs(
        trunk_onnx=int8_trunk, top_onnx=int8_top, origin=base.origin, probe=probe.tolist()
    )
