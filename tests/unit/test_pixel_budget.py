from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from everclass_core.errors import Invalid
from everclass_core.imaging import decoding
from everclass_core.imaging.decoding import decode
from everclass_core.process.budget import Budget
from tests.support.pictures import encode, noise
from tests.support.processes import eventually

PHOTO = Image.new("RGB", (64, 64))


@pytest.fixture
def budget(monkeypatch):
    monkeypatch.setattr(decoding, "_BUDGET", budget := Budget(total=2000, exempt_up_to=100))
    return budget


@pytest.mark.parametrize(
    "large",
    [
        noise(0, size=64),
        encode(PHOTO, "JPEG", progressive=True),
        encode(Image.fromarray(np.ones((16, 16), np.float32)), "TIFF"),
    ],
    ids=["png", "progressive", "floats"],
)
def test_a_large_image_waits_for_room_and_a_small_one_does_not(budget, large):
    with ThreadPoolExecutor(1) as thread:
        with budget.holding(1500):
            waiting = thread.submit(decode, large, 8)
            eventually(lambda: budget._freed._waiters)
            decode(noise(0, size=10), 8)
            decode(encode(PHOTO, "JPEG"), 8)  # at an eighth of its size
            assert not waiting.done()
        assert waiting.result().shape == (8, 8, 3)


def test_an_image_that_would_fit_does_not_overtake_one_that_waits(budget):
    order = []

    def hold(pixels):
        with budget.holding(pixels):
            order.append(pixels)

    with ThreadPoolExecutor(2) as threads, budget.holding(1500):
        threads.submit(hold, 9000)
        eventually(lambda: budget._freed._waiters)
        eventually(threads.submit(hold, 200).running)
    assert order == [9000, 200]


def test_a_damaged_image_gives_its_room_back(budget):
    with pytest.raises(Invalid, match="truncated"):
        decode(noise(0, size=64)[:-999], 8)
    assert budget._free == 2000
