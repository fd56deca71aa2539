"""Making a variant's graphs from a trunk and a top."""

from collections.abc import Callable

import numpy as np

from everclass_core.blobs.files import Blobs
from everclass_core.cache.arrays import Array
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


def make_graphs(
    blobs: Blobs, load: Load, base: Base, dtype: str, made_trunk: str | None
) -> VariantGraphs:
    """Stores the base's graphs in `dtype`. `made_trunk`, if given, was made for an earlier top."""
    trunk, top = blobs.get(base.trunk_onnx), blobs.get(base.top_onnx)
    if max(len(trunk), len(top)) > _MAX_GRAPH_MIB * 2**20:
        raise NoVariant(f"No variant is made of a graph of over {_MAX_GRAPH_MIB} MiB.")
    if dtype == "int8" and b"MatMul" not in trunk and b"MatMul" not in top:  # without parsing them
        raise NoVariant(_NOTHING_TO_GAIN)
    # These are slow to import.
    from everclass_training.worker.variants.fusing import in_fused_float16
    from everclass_training.worker.variants.quantizing import in_int8

    def store(graph: bytes, examples: Array) -> str:
        made = in_int8(graph, examples) if dtype == "int8" else in_fused_float16(graph)
        return blobs.put(made or graph)

    pixels = example_pixels(base.image_size)
    made_trunk = made_trunk or store(trunk, pixels)
    activations = load(made_trunk)(pixels)
    made_top = store(top, activations)
    if (made_trunk, made_top) == (base.trunk_onnx, base.top_onnx):
        raise NoVariant(_NOTHING_TO_GAIN)
    probe = np.nan_to_num(unit(load(made_top)(activations[:1]))[0])
    return VariantGraphs(
        trunk_onnx=made_trunk, top_onnx=made_top, origin=base.origin, probe=probe.tolist()
    )
