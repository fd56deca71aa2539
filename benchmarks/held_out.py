"""Whether holding out whole clusters of near-repeats brings `upload` accuracy closer to the test's.

Usage: python benchmarks/held_out.py DATA [--cache DIR] [--draws 10]
Runs the `frozen` recipe on all classes of DATA at once, and prints a Markdown table.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage

from everclass_core.index.catalog.splits import HELD_OUT_SHARE
from everclass_core.inference.head import unit
from everclass_training.benchmark.datasets import open_dataset
from everclass_training.benchmark.run import inputs_for
from everclass_training.learning.heads.discriminant import Discriminant
from everclass_training.learning.learner import Learner
from everclass_training.learning.progress import silent
from everclass_training.recipes.recipe import load_recipe

CLUSTERS = 6


def colour_histograms(pixels: np.ndarray) -> np.ndarray:
    """What the service could afford to compute while it takes an upload."""
    cells = (pixels // 32).astype(int).reshape(len(pixels), -1, 3) @ [64, 8, 1]
    return np.sqrt([np.bincount(each, minlength=512) for each in cells])


def draw(
    random: np.random.Generator, targets: np.ndarray, features: np.ndarray | None
) -> np.ndarray:
    """For each class a random share or, given `features`, the cluster nearest to it in size."""
    held = np.zeros(len(targets), bool)
    for target in np.unique(targets):
        (members,) = np.nonzero(targets == target)
        wanted = round(HELD_OUT_SHARE * len(members))
        if features is None:
            held[random.choice(members, wanted, replace=False)] = True
            continue
        clusters = fcluster(linkage(features[members], "ward"), CLUSTERS, "maxclust")
        names = random.permutation(np.unique(clusters))
        misfit = np.abs(np.bincount(clusters)[names] - wanted)
        held[members[clusters == names[misfit.argmin()]]] = True
    return held


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--draws", type=int, default=10)
    arguments = parser.parse_args()
    dataset = open_dataset(arguments.data, None, None, None)
    learner = Learner.start(load_recipe("frozen"), torch.device("cpu"))
    names, spec = sorted(dataset.train), learner.recipe.head

    def embed(split: dict[str, list[str]]) -> tuple[list[str], np.ndarray, np.ndarray]:
        images = {key: at for at, name in enumerate(names) for key in split.get(name, [])}
        with tempfile.TemporaryDirectory() as scratch:
            inputs = inputs_for(learner, dataset, arguments.cache or Path(scratch), 2**30)
            points = inputs.rows(list(images), silent).embed(learner.backbone.top, "", silent)
        return list(images), unit(points.numpy()), np.array(list(images.values()))

    keys, points, targets = embed(dataset.train)
    _, test_points, test_targets = embed(dataset.test)
    fit = partial(Discriminant.fit, classes=len(names), shrinkage=spec.shrinkage, scale=spec.scale)
    ways = {
        "at random": None,
        "a cluster by colour histogram": colour_histograms(dataset.read_pixels(32, keys)),
        "a cluster by embedding": points,
    }
    print("| held out | held-out accuracy | test accuracy | gap |\n|---|---|---|---|")
    for way, features in ways.items():
        scores = []
        for seed in range(arguments.draws):
            held = draw(np.random.default_rng(seed), targets, features)
            head = fit(points[~held], targets[~held]).head()
            splits = ((points[held], targets[held]), (test_points, test_targets))
            scores.append([(head.logits(x).argmax(axis=1) == y).mean() for x, y in splits])
        upload, test = 100 * np.mean(scores, axis=0)
        print(f"| {way} | {upload:.1f} | {test:.1f} | {upload - test:.1f} |")


if __name__ == "__main__":
    main()
