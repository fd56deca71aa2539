"""The test that ends a canary, looked at after every photo."""

import numpy as np
import pytest

from everclass_core.inference.sequential import FALSE_ALARMS, verdict_on

PHOTOS, TRIALS = 2000, 4000


@pytest.fixture(scope="module")
def fatal_losses():
    """For each count of photos that tell the versions apart, the fewest losses that end it."""
    fewest, lost = [], 0
    for count in range(1, PHOTOS + 1):
        while lost <= count and verdict_on(lost, count - lost) != "worse":
            lost += 1
        fewest.append(lost)
    return np.array(fewest)


def ended(limits, chance_of_a_loss):
    draws = np.random.default_rng(0).random((TRIALS, len(limits)), np.float32)
    return ((draws < chance_of_a_loss).cumsum(axis=1, dtype=np.int16) >= limits).any(axis=1).mean()


def test_an_equal_version_is_rarely_ended_however_often_one_looks(fatal_losses):
    assert 0 < ended(fatal_losses, 0.5) <= FALSE_ALARMS
    counts = np.arange(1, PHOTOS + 1)
    fixed_test = counts / 2 + 2.33 * np.sqrt(counts) / 2  # 1% for a single look
    assert ended(fixed_test, 0.5) > 10 * FALSE_ALARMS


def test_a_clearly_worse_version_is_ended_soon(fatal_losses):
    assert ended(fatal_losses[:50], 0.8) > 0.9
    assert [verdict_on(*each) for each in ((8, 0), (9, 0), (0, 9), (10**6, 10**6 + 1))] == [
        "undecided",
        "worse",
        "better",
        "undecided",
    ]
