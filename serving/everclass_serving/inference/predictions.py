"""From a model's output to a prediction."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from everclass_core.api.answers import Guess, Metadata, Prediction
from everclass_core.api.boxes import Box
from everclass_core.inference.head import Indices, VersionHead
from everclass_core.inference.loading import LoadedModel
from everclass_serving.inference.fan_out import ModelOutput


class Assortment(NamedTuple):
    """The classes that an answer may name."""

    positions: Indices
    head: VersionHead  # for the familiarity to them


def predict(
    name: str,
    box: Box | None,
    output: ModelOutput,
    model: LoadedModel,
    top_k: int,
    metadata: Mapping[int, Metadata],
    among: Assortment | None = None,
) -> Prediction:
    """An assortment hides the other classes, but they keep their share of the probability.

    Shared out again, it would make a sure answer of whatever is left.
    """
    version, rows, familiarity = (
        model.version,
        np.argsort(-output.probabilities),
        output.familiarity,
    )
    is_outside = False
    if among:
        inside = np.isin(rows, among.positions)
        rows, is_outside = rows[inside], not inside[0]
        if is_outside:
            familiarity = among.head.familiarity(output.embedding[None])[0]
    rows = rows[:top_k]
    top = [
        Guess(class_id=version.classes[row].id, label=version.classes[row].label, confidence=share)
        for row, share in zip(rows.tolist(), output.probabilities[rows].tolist(), strict=True)
    ]
    best, unknown = top[0], bool(familiarity < version.calibration.unknown_below)
    return Prediction(
        class_id=best.class_id,
        label=best.label,
        confidence=best.confidence,
        name=name,
        id=output.digest,
        top=top,
        unknown=unknown,
        familiarity=float(familiarity),
        accepted=not (unknown or is_outside) and bool(model.head.confident(output.probabilities)),
        metadata=metadata.get(best.class_id, {}),
        box=box,
    )
