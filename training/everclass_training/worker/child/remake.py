"""Exporting a base's lost graphs again from its weights."""

import torch

from everclass_core.blobs.store import Store
from everclass_core.records.versions import Base
from everclass_core.settings import Settings
from everclass_training.recipes.recipe import Recipe
from everclass_training.worker.child.export import export_top, export_trunk
from everclass_training.worker.child.phase import stored_learner


def export_lost_graphs(base: Base, settings: Settings) -> dict[str, str]:
    """Returns the new digest of each by its former one, which is usually the same."""
    blobs, recipe = Store(settings), Recipe.model_validate(base.recipe)
    backbone = stored_learner(blobs, base, recipe, torch.device("cpu"), {}).backbone
    return {
        digest: blobs.put(export(backbone, recipe.backbone.precision))
        for digest, export in ((base.trunk_onnx, export_trunk), (base.top_onnx, export_top))
        if blobs.find(digest) is None
    }
