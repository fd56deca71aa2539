"""Making the int8 graphs of a trunk and a top."""

from collections.abc import Callable

import numpy as np

from everclass_core.blobs import Blobs
from everclass_core.graph import Graph
from everclass_core.head import unit
from everclass_core.patterns import pattern
from everclass_core.records import Base
from everclass_core.variant_records import VariantGraphs
from everclass_training.worker.variants.quantizing import in_int8

_PATTERNS = 8

Load = Callable[[str], Graph]


def make_graphs(
    blobs: Blobs, load: Load, base: Base, int8_trunk: str | None
) -> VariantGraphs | None:
    """None if neither graph has a layer that gains. `int8_trunk` was made for an earlier top."""
    if not any(b"MatMul" in blobs.get(each) for each in (base.top_onnx, base.trunk_onnx)):
        return None  # known without parsing or running anything
    pixels = np.stack([pattern(number, base.image_size) for number in range(_PATTERNS)])
    if int8_trunk is None:
        made = in_int8(blobs.get(base.trunk_onnx), pixels)
        int8_trunk = blobs.put(made) if made else base.trunk_onnx
    activations = load(int8_trunk)(pixels)
    made = in_int8(blobs.get(base.top_onnx), activations)
    int8_top = blobs.put(made) if made else base.top_onnx
    if (int8_trunk, int8_top) == (base.trunk_onnx, base.top_onnx):
        return None
    probe = np.nan_to_num(unit(load(int8_top)(activations[:1]))[0])
    return VariantGraphs(
        trunk_onnx=int8_trunk, top_onnx=int8_top, origin=base.origin, probe=probe.tolist()
    )
