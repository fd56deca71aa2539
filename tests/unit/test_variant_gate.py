from dataclasses import replace

import numpy as np
import pytest

from everclass_core.inference.head import LinearHead, VersionHead, unit
from everclass_core.inference.timings import speed_up
from everclass_core.records.versions import Preprocessing, Version, VersionClass
from everclass_training.worker.variants.gate import SampledImage, expected_losses, judge
from everclass_training.worker.variants.quantizing import round_weights

VERSION = Version(
    trunk_onnx="",
    top_onnx="",
    head="",
    rows=[0, 1],
    preprocessing=Preprocessing(size=8),
    classes=[VersionClass(id=n, label=str(n), step=1) for n in (0, 1)],
    covers=[1],
)
WEIGHT = np.float32([[0, 100, 0], [0, -100, 0]])
HEAD = VersionHead.of(VERSION, LinearHead(WEIGHT, np.zeros(2, "f4"), unit(WEIGHT)))
IMAGES = [SampledImage(0, True), SampledImage(1, True)] * 32
EXACT = np.float32([[1, 0.01, 0], [1, -0.01, 0]] * 32)


@pytest.mark.parametrize(
    ("cheap", "fault"),
    [
        (EXACT + np.float32([0, 0.0005, 0.05]), "passed"),
        (EXACT * np.float32([1, -1, 1]), "64 wrong"),
        (EXACT + np.float32([0, 0, 0.3]), "cosine"),  # with every answer as it was
        (EXACT * np.float32([1, 0.3, 1]), "probabilities"),  # and here too
        (np.vstack([EXACT[:-1], np.full((1, 3), np.nan, "f4")]), "cosine"),
    ],
)
def test_each_kind_of_harm_fails_the_gate(cheap, fault):
    verdict = judge(VERSION, HEAD, IMAGES, EXACT, cheap)
    assert fault in verdict.message
    assert verdict.passed == (fault == "passed")


def test_a_variant_that_makes_known_images_unknown_fails():
    strict = replace(HEAD, unknown_below=0.0099)
    verdict = judge(VERSION, strict, IMAGES, EXACT, EXACT + np.float32([0.02, 0, 0]))
    assert "calls 64 unknown" in verdict.message


def test_the_expected_loss_is_what_noise_costs_a_calibrated_model():
    random = np.random.default_rng(0)
    margins = random.uniform(-15, 15, 200_000)
    noisy = margins + random.normal(0, 0.6, len(margins))
    before, after = (1 / (1 + np.exp(np.outer(each, [1, -1]))) for each in (margins, noisy))
    lost = before.max(axis=1) - before[np.arange(len(before)), after.argmax(axis=1)]
    assert expected_losses(before, after).mean() == pytest.approx(100 * lost.mean(), rel=0.1)


@pytest.mark.parametrize("rows", [383, 384])
def test_no_pair_of_products_saturates_16_bits(rows):
    weight = np.random.default_rng(0).normal(size=(rows, 500)).astype("f4")
    integers, steps = round_weights(weight)
    pairs = np.add.reduceat(integers.astype(int), np.arange(0, rows, 2))
    assert 255 * max(abs(pairs).max(), abs(integers).max()) < 2**15
    assert (abs(integers * steps - weight) <= 0.501 * steps).all()


def test_timing_tells_which_does_less_work():
    assert speed_up(lambda: sum(range(100_000)), lambda: sum(range(100))) > 1
