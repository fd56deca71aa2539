"""A sign test that may be looked at after every photo.

Only photos that exactly one of two versions gets right tell them apart. If the version on trial
is no worse, each is lost with a chance of a half at most. The likelihood ratio of any higher
chance against a half is then a supermartingale, and so is the mean of several. By Ville's
inequality, that mean ever reaches 1 / FALSE_ALARMS with a probability of FALSE_ALARMS at most.
"""

import math

import numpy as np

from everclass_core.records.trials import Verdict

FALSE_ALARMS = 0.01

_CHANCES = np.array([0.55, 0.65, 0.75, 0.85, 0.95, 0.99])


def verdict_on(lost: int, gained: int) -> Verdict:
    if lost != gained:
        more, fewer = max(lost, gained), min(lost, gained)
        ratios = more * np.log(2 * _CHANCES) + fewer * np.log(2 - 2 * _CHANCES)
        if np.logaddexp.reduce(ratios) >= math.log(len(_CHANCES) / FALSE_ALARMS):
            return "worse" if lost > gained else "better"
    return "undecided"
