"""What a benchmark reports. Accuracies are in percent."""

from statistics import fmean

import numpy as np
from pydantic import BaseModel, computed_field

from everclass_core.arrays import Array
from everclass_training.learning.recipes import Recipe


class Step(BaseModel):
    classes: int
    accuracy: float
    old: float | None
    new: float | None
    images: int
    seconds: float


class Results(BaseModel):
    recipe: Recipe
    device: str
    class_order: list[str]
    steps: list[Step] = []
    accuracy_matrix: list[list[float | None]] = []
    """A row for each step's model, a column for each step's classes."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def average(self) -> float:
        return round(fmean(step.accuracy for step in self.steps), 2)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def last(self) -> float:
        return self.steps[-1].accuracy

    @computed_field  # type: ignore[prop-decorator]
    @property
    def forgetting(self) -> float:
        """The first model's accuracy less the last one's, on the first step's classes."""
        return round(self.steps[0].accuracy - (self.accuracy_matrix[-1][0] or 0), 2)

    def with_step(self, confusion: Array, groups: list[range], seconds: float) -> "Results":
        """`confusion` counts images by true class (rows) and prediction, for `groups` so far."""

        def accuracy(classes: range) -> float | None:
            images = confusion[classes].sum()
            right = np.diagonal(confusion)[classes].sum()
            return round(100 * float(right / images), 2) if images else None

        step = Step(
            classes=groups[-1].stop,
            accuracy=accuracy(range(groups[-1].stop)) or 0,
            old=accuracy(range(groups[-1].start)),
            new=accuracy(groups[-1]),
            images=int(confusion.sum()),
            seconds=round(seconds, 1),
        )
        row = [accuracy(group) for group in groups]
        grown = {"steps": [*self.steps, step], "accuracy_matrix": [*self.accuracy_matrix, row]}
        return self.model_copy(update=grown)
