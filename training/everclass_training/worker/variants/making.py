"""Making a variant's graphs from a trunk and a top."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from everclass_core.blobs.files import Blobs
from everclass_core.imaging.patterns import example_pixels, probe_image
from everclass_core.inference.engine import Graph
from everclass_core.inference.head import unit
from everclass_core.records.variants import VariantGraphs
from everclass_core.records.versions import Base

if TYPE_CHECKING:
    from everclass_training.worker.variants.refilling import Template

_MAX_GRAPH_MIB = 512  # rewriting holds several copies, in the worker's own process
_NOTHING_TO_GAIN = "The backbone has no linear layers that int8 would speed up."

Load = Callable[[str], Graph]


class NoVariant(Exception):
    """Why these graphs can have none."""


class GraphMaker:
    """Makes one classifier's variants. It quantises a top once, and refills that for later ones."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._template: Template | None = None

    def make(self, load: Load, base: Base, dtype: str, made_trunk: str | None) -> VariantGraphs:
        """Stores the base's graphs in `dtype`. `made_trunk`, if given, served an earlier top."""
        blobs, size = self._blobs, base.image_size
        trunk, top = blobs.get(base.trunk_onnx), blobs.get(base.top_onnx)
        if max(len(trunk), len(top)) > _MAX_GRAPH_MIB * 2**20:
            raise NoVariant(f"No variant is made of a graph of over {_MAX_GRAPH_MIB} MiB.")
        if dtype == "int8" and b"MatMul" not in trunk and b"MatMul" not in top:  # without parsing
            raise NoVariant(_NOTHING_TO_GAIN)
        # These are slow to import.
        from everclass_training.worker.variants.fusing import in_fused_float16
        from everclass_training.worker.variants.quantizing import in_int8, int8_template

        if dtype == "float16":
            made_trunk = made_trunk or blobs.put(in_fused_float16(trunk))
            made = in_fused_float16(top)
        else:
            template = self._template if made_trunk else None
            made_trunk = made_trunk or blobs.put(in_int8(trunk, example_pixels(size)) or trunk)
            if not (refilled := template and template.refilled(top)):
                self._template = int8_template(top, load(made_trunk)(example_pixels(size)))
                refilled = self._template and self._template.refilled(top)
            made = refilled or top
        if (made_trunk, made_top := blobs.put(made)) == (base.trunk_onnx, base.top_onnx):
            raise NoVariant(_NOTHING_TO_GAIN)
        probe = np.nan_to_num(unit(load(made_trunk).feed(load(made_top), probe_image(size)))[0])
        return VariantGraphs(
            trunk_onnx=made_trunk, top_onnx=made_top, origin=base.origin, probe=probe.tolist()
        )

    def start_afresh(self) -> None:
        """Has the next top measured anew: its channels may no longer be of the sizes assumed."""
        self._template = None
