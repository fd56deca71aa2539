"""A phase: from a parent base and new images to a new base in the blob store."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile

import numpy as np
import safetensors.torch
import torch

from everclass_core.blobs.files import Blobs
from everclass_core.blobs.shard_files import store_shard
from everclass_core.blobs.store import Store
from everclass_core.cache.arrays import Array, ArrayCache, Compute
from everclass_core.cache.work_files import note_images
from everclass_core.index.transactions.index import Index
from everclass_core.inference.engine import Engine
from everclass_core.inference.head import Floats
from everclass_core.inference.loading import ModelLoader
from everclass_core.process.machine import usable_cores
from everclass_core.records.versions import UNNUMBERED, Base
from everclass_core.settings import GIB, Settings
from everclass_training.learning.backbones.contract import Backbone
from everclass_training.learning.device import choose_device, free_tensors
from everclass_training.learning.learner import Learner
from everclass_training.learning.phases.checkpoint import Checkpoint
from everclass_training.learning.phases.inputs import Inputs
from everclass_training.learning.progress import Report
from everclass_training.recipes.recipe import Recipe
from everclass_training.recipes.tables import recipe_for_phase
from everclass_training.worker.child.export import export_error, export_top, refill_top
from everclass_training.worker.child.messages import PhaseRequest, PhaseResult
from everclass_training.worker.publishing.embeddings import Embedder
from everclass_training.worker.publishing.gate import MAX_EXPORT_ERROR
from everclass_training.worker.workspace import checkpoint_path, pixel_reader, trunk_cache

_IMAGES_TO_COMPARE = 5


def run_phase(
    request: PhaseRequest, settings: Settings, report: Report, on_checkpoint: Callable[[], None]
) -> PhaseResult:
    parent, blobs, device = request.parent, Store(settings), choose_device(settings.device)
    recipe = recipe_for_phase(request.recipe, parent, cuda=device.type == "cuda")
    blobs.get(parent.trunk_onnx)  # needed last, but damage is better found before the training
    learner = stored_learner(blobs, parent, recipe, device, request.exemplars)
    backbone = learner.backbone
    row_of = {each: row for row, each in enumerate(parent.trained_classes or parent.classes)}
    learner.keep_rows([row_of[each] for each in takewhile(row_of.__contains__, request.exemplars)])
    index = Index(settings)
    keys = [*request.images, *(key for own in request.exemplars.values() for key in own)]
    if request.plan or not parent.phases:  # a first phase imprints from the quick version's
        learner.embeddings = Embedder(settings, index).stored(parent).only(keys)

    read_pixels = pixel_reader(blobs, parent.image_size)
    # In float32, torch and the served graphs agree. In any other dtype, what torch computes
    # must not be stored beside what they do.
    exact = parent.dtype == "float32"
    torch_runs_trunk = exact and device.type != "cpu"  # on a CPU the served graph is faster
    served_trunk = _served_trunk(blobs, parent, settings)
    inputs = Inputs(
        read_pixels,
        backbone.trunk,
        device,
        trunk_cache(settings, parent),
        round(settings.memory_budget_gb * GIB),
        run_trunk=None if torch_runs_trunk else served_trunk,
    )
    path = checkpoint_path(settings, request)
    note_images(path, keys)
    checkpoint = Checkpoint(path, on_save=on_checkpoint)
    learned = learner.learn(request.images, inputs, report, checkpoint, request.plan)
    trained_on = str(learner.head.weight.device)
    _free_device(learner)

    report("exporting", 0, 1)
    compared = list(request.images)[:_IMAGES_TO_COMPARE]
    if not torch_runs_trunk:  # the cache then holds what the served trunk gave
        served_trunk = ArrayCache(trunk_cache(settings, parent) / "activations", served_trunk).read
    # The first phase compared this very trunk. In another dtype, its error adds to the top's.
    pixels = None if exact and parent.phases else read_pixels(compared)
    check = partial(export_error, backbone, pixels, served_trunk(compared))
    load = Engine(settings.device).load
    top_onnx, error = _checked_top(backbone, parent, blobs, lambda top: check(load(top)))
    base = parent.but(
        id=UNNUMBERED,
        parent=parent.id,
        recipe=recipe.model_dump(),
        tables=request.recipe,
        learner_weights=blobs.put(safetensors.torch.save(learner.tensors())),
        top_onnx=blobs.put(top_onnx),
        export_error=error,
        head=blobs.put(learned.head.to_bytes()),
        phases=learner.phases,
        classes=list(learner.exemplars),
        trained_classes=None,
        absorbed=request.absorbed,
    )
    computed, carried = learner.embeddings.computed, learner.embeddings.carried

    def shard(rows: dict[str, Floats]) -> str | None:
        return store_shard(index, blobs, [*rows], np.stack([*rows.values()])) if rows else None

    return PhaseResult(
        base=base,
        exemplars=learner.exemplars,
        embeddings=shard(computed if exact else {}),
        carried=shard(carried if exact or not request.plan else carried | computed),
        device=trained_on,
    )


def _checked_top(
    backbone: Backbone, parent: Base, blobs: Blobs, error_of: Callable[[bytes], float]
) -> tuple[bytes, float]:
    """Returns the new top's graph and its error: the parent's refilled, or else a new export."""
    top = (earlier := blobs.find(parent.top_onnx)) and refill_top(backbone, earlier)
    if top and (error := error_of(top)) <= MAX_EXPORT_ERROR[parent.dtype]:
        return top, error
    top = export_top(backbone, parent.dtype)
    return top, error_of(top)


def _free_device(learner: Learner) -> None:
    """Empties torch's cache of GPU memory, which ONNX Runtime is about to need."""
    learner.backbone.cpu()
    learner.head.cpu()
    if learner.device.type == "cuda":
        free_tensors()


def stored_learner(
    blobs: Blobs, base: Base, recipe: Recipe, device: torch.device, exemplars: dict[int, list[str]]
) -> Learner:
    learner = Learner.start(recipe, device, load_weights=False)
    learner.backbone.trunk.load_state_dict(safetensors.torch.load(blobs.get(base.trunk_weights)))
    learner.restore(safetensors.torch.load(blobs.get(base.learner_weights)), base.phases, exemplars)
    return learner


def _served_trunk(blobs: Blobs, base: Base, settings: Settings) -> Compute:
    """Computes activations as the service does. The graph is loaded only if the cache lacks one."""
    read_pixels = pixel_reader(blobs, base.image_size)
    loader = ModelLoader(blobs, settings.device, settings.cores or usable_cores())

    def run(keys: Sequence[str]) -> Array:
        trunk = loader.trunk(base.trunk_onnx)
        return np.concatenate([trunk(read_pixels([key]), wide=True) for key in keys])

    return run
