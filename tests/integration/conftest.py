import pytest

from tests.support.lanes import Lanes


@pytest.fixture
def lanes(settings):
    """Red and green are learned: version 1 is quick, and version 2 is full and live."""
    lanes = Lanes(settings)
    lanes.learn(red=20, green=20)
    return lanes
