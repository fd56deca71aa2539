import pytest

from everclass_serving.evidence.scores import mcnemar, rate


@pytest.mark.parametrize(
    ("hits", "n", "low", "high"),
    [(81, 263, 0.2553, 0.3662), (0, 20, 0, 0.1611), (29, 29, 0.8830, 1)],
)
def test_a_rate_has_wilson_s_interval(hits, n, low, high):
    found = rate(hits, n)
    assert (found.low, found.high) == pytest.approx((low, high), abs=1e-4)


@pytest.mark.parametrize(
    ("lost", "gained", "p_value"), [(0, 0, 1), (3, 3, 1), (5, 0, 2 / 32), (1, 9, 22 / 1024)]
)
def test_mcnemar_s_test_is_exact_and_two_sided(lost, gained, p_value):
    assert mcnemar(lost, gained) == pytest.approx(p_value)
