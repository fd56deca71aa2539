"""What a benchmark reports. Accuracies are in percent."""

from statistics import fmean
from typing import Self

import numpy as np
from pydantic import BaseModel, computed_field

from everclass_core.cache.arrays import Array
from everclass_core.records.jobs import PhasePlan
from everclass_training.recipes.recipe import Recipe


class Cost(BaseModel):
    seconds: float
    learning_seconds: float | None = None  # without scoring
    peak_mb: int | None = None  # of the process, while it learned
    peak_gpu_mb: int | None = None
    plan: PhasePlan | None = None


class Step(Cost):
    classes: int
    accuracy: float | None  # None for a step that was not scored
    old: float | None
    new: float | None
    added: float | None = None  # on the classes of all steps but the first
    images: int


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
        return round(fmean(step.accuracy for step in self.steps if step.accuracy is not None), 2)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def last(self) -> float:
        return next(step.accuracy for step in self.steps[::-1] if step.accuracy is not None)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def forgetting(self) -> float:
        """The first model's accuracy less the last one's, on the first step's classes."""
        on_first = [row[0] for row in self.accuracy_matrix if row[0] is not None]
        return round(on_first[0] - on_first[-1], 2)

    def with_step(self, confusion: Array, groups: list[range], cost: Cost) -> "Results":
        """Adds a step. `confusion` counts images by true class (rows) and prediction."""

        def accuracy(classes: range) -> float | None:
            images = confusion[classes].sum()
            right = np.diagonal(confusion)[classes].sum()
            return round(100 * float(right / images), 2) if images else None

        step = Step(
            classes=groups[-1].stop,
            accuracy=accuracy(range(groups[-1].stop)),
            old=accuracy(range(groups[-1].start)),
            new=accuracy(groups[-1]),
            added=accuracy(range(groups[0].stop, groups[-1].stop)),
            images=int(confusion.sum()),
            **dict(cost),
        )
        row = [accuracy(group) for group in groups]
        grown = {"steps": [*self.steps, step], "accuracy_matrix": [*self.accuracy_matrix, row]}
        return self.model_copy(update=grown)


class Spread(BaseModel):
    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, values: list[float]) -> Self:
        return cls(mean=round(fmean(values), 2), low=min(values), high=max(values))


class OverSeeds(BaseModel):
    runs: list[Results]
    average: Spread
    last: Spread
    forgetting: Spread
    learning_seconds: Spread  # of all steps together

    @classmethod
    def of(cls, runs: list[Results]) -> Self:
        seconds = [round(sum(step.learning_seconds or 0 for step in run.steps), 1) for run in runs]
        return cls(
            runs=runs,
            average=Spread.of([run.average for run in runs]),
            last=Spread.of([run.last for run in runs]),
            forgetting=Spread.of([run.forgetting for run in runs]),
            learning_seconds=Spread.of(seconds),
        )
