"""Making a base's lost blobs again: graphs from its weights, untrained weights from its recipe."""

import logging

import safetensors.torch
import torch

from everclass_core.blobs import Blobs, digest_of
from everclass_core.index.versions.mending import with_blobs
from everclass_core.settings import Settings
from everclass_training.learning.checkpoint import tensors_of
from everclass_training.learning.learner import Learner
from everclass_training.learning.recipes import Recipe
from everclass_training.worker.child.export import export_top, export_trunk
from everclass_training.worker.child.messages import RemakeRequest, RemakeResult
from everclass_training.worker.child.phase import stored_learner
from everclass_training.worker.fingerprints import matches

log = logging.getLogger(__name__)

_CPU = torch.device("cpu")


def run_remake(request: RemakeRequest, settings: Settings) -> RemakeResult:
    base, lost, blobs = request.base, set(request.lost), Blobs.of(settings)
    recipe = Recipe.model_validate(base.recipe)
    lost_weights = lost & {base.trunk_weights, base.learner_weights}
    remade = _remake_weights(request, recipe, blobs) if lost_weights else {}
    exports = {base.trunk_onnx: export_trunk, base.top_onnx: export_top}
    if lost_weights <= remade.keys() and (lost_graphs := lost & exports.keys()):
        backbone = stored_learner(blobs, with_blobs(base, remade), recipe, _CPU, {}).backbone
        for digest in lost_graphs:
            remade[digest] = blobs.put(exports[digest](backbone, recipe.backbone.precision))
    return RemakeResult(blobs=remade)


def _remake_weights(request: RemakeRequest, recipe: Recipe, blobs: Blobs) -> dict[str, str]:
    base, fresh = request.base, Learner.start(recipe, _CPU)
    candidates = {
        base.trunk_weights: tensors_of(fresh.backbone.trunk),
        base.learner_weights: fresh.tensors(),
    }
    remade = {}
    for digest in candidates.keys() & request.lost:
        weights = safetensors.torch.save(candidates[digest])
        fingerprint = request.fingerprints.get(digest)
        if digest_of(weights) == digest or (fingerprint and matches(weights, fingerprint)):
            remade[digest] = blobs.put(weights)
        else:
            log.error(
                "The recipe gives other weights than the lost %s, which might not fit what was "
                "learned on those.",
                digest[:12],
            )
    return remade
