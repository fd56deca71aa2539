"""Whether a variant may be served in place of float32.

A few dozen labels cannot show a loss of tenths of a point. How far the variant moves each embedding
and each probability can, and needs no label.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from everclass_core.inference.head import Floats, VersionHead, unit
from everclass_core.records.variants import VariantVerdict
from everclass_core.records.versions import Version
from everclass_training.worker.publishing.gate import STANDARD_ERRORS, falls_beyond

MIN_IMAGES = 24
MAX_LOSS = 0.3  # points
_MIN_MEAN_COSINE, _MIN_COSINE = 0.98, 0.9


class SampledImage(NamedTuple):
    class_id: int
    held_out: bool


def not_judged(version: Version, dtype: str, why: str, images: int = 0) -> VariantVerdict:
    return VariantVerdict(
        precision=dtype,
        passed=False,
        message=why,
        version=version.id,
        n=images,
        held_out=0,
        lost=0,
        gained=0,
        cosine=None,
    )


def too_few_images(version: Version, dtype: str, count: int) -> VariantVerdict:
    message = f"{dtype} is judged on at least {MIN_IMAGES} stored images, and there are {count}."
    return not_judged(version, dtype, message, count)


def judge(
    version: Version,
    head: VersionHead,
    images: Sequence[SampledImage],
    exact: Floats,
    cheap: Floats,
    dtype: str = "int8",
) -> VariantVerdict:
    """Compares the images' embeddings in the variant (`cheap`) with float32's (`exact`)."""
    if len(images) < MIN_IMAGES:
        return too_few_images(version, dtype, len(images))
    cheap = np.where(np.isfinite(cheap), cheap, 0)
    cosines = np.nan_to_num((unit(exact) * unit(cheap)).sum(axis=1))
    before, after = head.probabilities(exact), head.probabilities(cheap)
    class_ids, labels = np.array([c.id for c in version.classes]), [i.class_id for i in images]
    right, still_right = (class_ids[each.argmax(axis=1)] == labels for each in (before, after))
    lost, gained = int((right & ~still_right).sum()), int((~right & still_right).sum())
    known, still_known = (head.familiarity(each) >= head.unknown_below for each in (exact, cheap))
    flagged, cleared = int((known & ~still_known).sum()), int((~known & still_known).sum())
    losses = expected_losses(before, after)
    noise = STANDARD_ERRORS * losses.std() / math.sqrt(len(losses))

    if falls_beyond(MAX_LOSS, lost, gained, len(images)):
        fault = f"it gets {lost} wrong that float32 gets right, and {gained} the other way round"
    elif falls_beyond(MAX_LOSS, flagged, cleared, len(images)):
        fault = f"it calls {flagged} unknown that float32 knows"
    elif cosines.mean() < _MIN_MEAN_COSINE or cosines.min() < _MIN_COSINE:
        fault = (
            f"its embeddings have a cosine of {cosines.mean():.3f} to float32's, and one has "
            f"{cosines.min():.3f}"
        )
    elif losses.mean() - noise > MAX_LOSS:
        fault = f"it moves the probabilities enough to cost about {losses.mean():.1f} points"
    else:
        fault = None
    on = f"{len(images)} stored images"
    return VariantVerdict(
        precision=dtype,
        passed=fault is None,
        message=f"{dtype} failed the gate on {on}: {fault}."
        if fault
        else f"{dtype} passed the gate on {on}.",
        version=version.id,
        n=len(images),
        held_out=sum(each.held_out for each in images),
        lost=lost,
        gained=gained,
        cosine=float(cosines.mean()),
    )


def expected_losses(before: Floats, after: Floats) -> Floats:
    """Each image's estimate of the points of accuracy that are lost.

    If `before` is calibrated, noise of variance v on the margin between two classes loses dv/4,
    where d is the density of margins near zero. The mean KL divergence is then dv/2.
    """
    losses: Floats = 100 * rel_entr(before, after.clip(1e-12)).sum(axis=1) / 2
    return losses
