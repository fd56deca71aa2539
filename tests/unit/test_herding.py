import numpy as np
import pytest

from everclass_training.learning.phases.herding import herd


def brute_force(embeddings, quota):
    points = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    chosen = []
    while len(chosen) < quota:
        gaps = {
            row: np.linalg.norm(points.mean(axis=0) - points[[*chosen, row]].mean(axis=0))
            for row in range(len(points))
            if row not in chosen
        }
        chosen.append(min(gaps, key=gaps.get))
    return chosen


@pytest.mark.parametrize("seed", range(5))
def test_it_matches_brute_force(seed):
    embeddings = np.random.default_rng(seed).normal(0.3, 1, (40, 8)).astype(np.float32)
    assert herd(embeddings, 20) == brute_force(embeddings, 20)


def test_a_small_class_gives_each_image_once():
    assert sorted(herd(np.ones((3, 4), np.float32), 20)) == [0, 1, 2]
