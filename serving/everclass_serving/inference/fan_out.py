"""Running a batch: one pass of its trunk, one of each top, and then each head."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from everclass_core.cache.arrays import Array
from everclass_core.errors import Unavailable
from everclass_core.imaging.decoding import Pixels
from everclass_core.inference.engine import Graph
from everclass_core.inference.head import Floats
from everclass_core.inference.loading import LoadedModel

_OVERFLOW = "the model's arithmetic overflows on this image: set EVERCLASS_PRECISION=float32"


class ModelOutput(NamedTuple):
    """What a model makes of one image."""

    digest: str
    embedding: Floats
    probabilities: Floats
    familiarity: np.float32


@dataclass(eq=False, slots=True)
class Input:
    """An image for one trunk, the models on that trunk that want it, and what is known of it."""

    digest: str
    pixels: Pixels
    models: Sequence[LoadedModel]
    keep_activations: bool = False  # for a top that comes later
    activations: Array | None = None
    embeddings: dict[Graph, Floats] = field(default_factory=dict)  # by top
    outputs: dict[int, ModelOutput] = field(default_factory=dict)  # by the model's id()
    error: Exception | None = None


def fan_out(batch: Sequence[Input], *, wide: bool = False) -> None:
    """Gives each input its outputs, or an error. A top or a head fails only those that want it."""
    trunk = batch[0].models[0].trunk
    tops: dict[Graph, list[Input]] = defaultdict(list)
    heads: dict[int, tuple[LoadedModel, list[Input]]] = {}
    for each in batch:
        for top in {model.top for model in each.models}.difference(each.embeddings):
            tops[top].append(each)
        for model in each.models:
            heads.setdefault(id(model), (model, []))[1].append(each)
    # With one top, what passes between the two graphs can stay on a GPU.
    direct = len(tops) == 1 and not any(e.keep_activations or e.embeddings for e in batch)

    for top, inputs in tops.items():
        try:
            if direct:
                rows = trunk.feed(top, np.stack([each.pixels for each in inputs]), wide=wide)
            else:
                rows = top(_activations(trunk, batch, inputs, wide), wide=wide)
            for each, row in zip(inputs, rows, strict=True):
                each.embeddings[top] = row
            for position in np.flatnonzero(~np.isfinite(rows).all(axis=1)):
                inputs[position].error = Unavailable("bad_model", _OVERFLOW)
        except Exception as error:
            _fail(inputs, error)
    for key, (model, wanting) in heads.items():
        if inputs := [each for each in wanting if each.error is None]:
            try:
                rows = np.stack([each.embeddings[model.top] for each in inputs])
                scores = model.head.probabilities(rows), model.head.familiarity(rows)
                for each, *own in zip(inputs, rows, *scores, strict=True):
                    each.outputs[key] = ModelOutput(each.digest, *own)
            except Exception as error:
                _fail(inputs, error)


def _activations(trunk: Graph, batch: Sequence[Input], inputs: list[Input], wide: bool) -> Array:
    """Returns those of `inputs`, after running the trunk on the whole batch if it has not run."""
    if missing := [each for each in batch if each.activations is None]:
        rows = trunk(np.stack([each.pixels for each in missing]), wide=wide)
        for each, row in zip(missing, rows, strict=True):
            each.activations = row
    return np.stack([each.activations for each in inputs if each.activations is not None])


def _fail(inputs: list[Input], error: Exception) -> None:
    for each in inputs:
        each.error = error
