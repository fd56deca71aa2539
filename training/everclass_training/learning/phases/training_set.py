"""The images of one step, old classes' exemplars and new images. It imports no torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from everclass_core.inference.head import Floats, Indices
from everclass_training.learning.phases.herding import herd
from everclass_training.recipes.recipe import Exemplars


@dataclass(frozen=True)
class TrainingSet:
    keys: list[str]  # the exemplars, then the new images
    targets: Indices  # for each key, its class's position in `classes`
    classes: list[int]  # ids: the old classes in their order, then the new ones
    exemplar_count: int

    @classmethod
    def of(cls, exemplars: Mapping[int, list[str]], images: Mapping[str, int]) -> Self:
        old = {key: each for each, keys in exemplars.items() for key in keys if key not in images}
        samples = old | dict(images)
        classes = [*exemplars, *sorted(set(images.values()) - exemplars.keys())]
        position = {class_id: at for at, class_id in enumerate(classes)}
        targets = np.array([position[class_id] for class_id in samples.values()], np.intp)
        return cls(list(samples), targets, classes, len(old))

    @property
    def new(self) -> Indices:
        return np.arange(self.exemplar_count, len(self.keys))

    @property
    def changed(self) -> Indices:
        """The positions of the classes that have new images."""
        return np.unique(self.targets[self.exemplar_count :])

    def choose_exemplars(self, embeddings: Floats, spec: Exemplars) -> list[list[int]]:
        """Indices of keys, for each class. Classes with no new images keep their order."""
        quota = spec.quota(len(self.classes))
        members: list[list[int]] = [[] for _ in self.classes]
        for index, target in enumerate(self.targets.tolist()):
            members[target].append(index)
        if quota is not None:
            for target in self.changed:
                own = members[target]
                members[target] = [own[pick] for pick in herd(embeddings[own], quota)]
        return [indices[:quota] for indices in members]

    def named(self, chosen: list[list[int]]) -> dict[int, list[str]]:
        pairs = zip(self.classes, chosen, strict=True)
        return {class_id: [self.keys[index] for index in own] for class_id, own in pairs}
