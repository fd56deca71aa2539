"""Fits what a head needs in order to say when not to trust it. It imports no torch."""

from dataclasses import replace

import numpy as np

from everclass_core.inference.head import Floats, Indices, LinearHead, Support
from everclass_core.records.versions import Calibration
from everclass_training.learning.heads.calibration import plain_fence
from everclass_training.learning.heads.discriminant import Sample
from everclass_training.learning.heads.familiarity import Trials, fit_whitened
from everclass_training.learning.heads.few_photos import slack

_FLOOR = 0.8  # of calibrated confidence; chosen on the grocery validation photos
_USEFUL_FENCE = 0.12  # about the whitened cosine of an unrelated picture
_SQUEEZE = 0.5  # keeps the whitened cosine the lower one near known classes, where it tells more
_ROWS_AT_A_TIME = 1024


def with_safeguards(
    head: LinearHead, sample: Sample, row_targets: Indices, scale: float
) -> tuple[LinearHead, Calibration]:
    """Adds familiarity's whitening and each class's support, and finds the fence for `unknown`.

    `row_targets` are the rows' classes, or −1 for a removed one.
    """
    whitened, trials = fit_whitened(sample), Trials.run(sample)
    photos, far_below = sample.photos, plain_fence(sample)
    # Where the whitened fence stops unrelated pictures itself, the plain one can give more room.
    fence = round(far_below - max(0, trials.fence() - _USEFUL_FENCE), 4)
    # The whitened cosine is mapped so that its own fence, often far lower, falls on the plain one.
    lift = np.array([fence - _SQUEEZE * trials.fence()], np.float32)
    directions = _SQUEEZE * whitened.directions[row_targets]
    whitened = replace(whitened, directions=directions, lift=lift)
    support = Support(
        floor=np.array([_FLOOR], np.float32),
        slack=slack(photos, scale)[row_targets],
        photos=photos[row_targets],
        margin=trials.margins(sample.classes)[row_targets],
        rival=_nearest_rows(whitened.directions, row_targets),
    )
    head = replace(head, whitened=whitened, support=support)
    return head, Calibration(unknown_below=fence, far_below=far_below)


def _nearest_rows(directions: Floats, row_targets: Indices) -> Indices:
    nearest = []
    for start in range(0, len(directions), _ROWS_AT_A_TIME):
        part = slice(start, start + _ROWS_AT_A_TIME)
        is_rival = (row_targets[part, None] != row_targets) & (row_targets >= 0)
        nearest.append(np.where(is_rival, directions[part] @ directions.T, -2).argmax(axis=1))
    return np.concatenate(nearest)
