"""Which of the kept images are likeliest to show a class."""

import numpy as np

from everclass_core.inference.head import Floats, Indices, VersionHead

_RIVALS = 5


def rank_candidates(head: VersionHead, position: int, embeddings: Floats) -> Indices:
    """Orders images from the likeliest to be of the class at `position` in the version.

    An image scores by the class's logit, less the mean of the five best other ones. A probability
    would not do: a class that is taught from one photo may lose all its images to one rival.
    """
    logits, own = head.layer.logits(embeddings), head.columns == position
    rivals = np.sort(logits[:, ~own], axis=1)[:, -_RIVALS:]
    return np.argsort(rivals.mean(axis=1) - logits[:, own].max(axis=1), kind="stable")
