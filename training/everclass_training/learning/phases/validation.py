"""Lets a phase go on while it improves on some of its own new images, which it sets aside.

The images that are held out for scores never reach a phase, so no score is tuned by this.
"""

import math
from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor

from everclass_training.learning.phases.objective import Objective
from everclass_training.learning.progress import silent

_ONE_IN = 5  # of a class's new images
_MIN_IMAGES, _MAX_IMAGES = 10, 128
_PATIENCE = 2  # epochs
_MIN_GAIN = 0.01  # in the mean probability of the true class
_REPLAYED_FOR_A_NEW_IMAGE, _MIN_REPLAYED = 0.5, 32  # in one epoch; each draws others


@dataclass
class Validation:
    objective: Objective
    aside: Tensor  # indices of rows
    new: Tensor  # the other new images
    scores: list[float] = field(default_factory=list)  # one for each epoch

    @classmethod
    def set_aside(cls, objective: Objective) -> Self | None:
        """Takes images evenly from the classes, or returns None if they have too few to spare."""
        new = torch.arange(objective.replayed, objective.rows.count)
        targets = objective.targets[new]
        classes = (new[targets == each] for each in targets.unique())
        aside = torch.cat([own[_ONE_IN - 1 :: _ONE_IN] for own in classes])
        if len(aside) < _MIN_IMAGES:
            return None
        aside = aside[:: math.ceil(len(aside) / _MAX_IMAGES)]
        return cls(objective, aside, new[~torch.isin(new, aside)])

    def draw(self) -> Tensor:
        """Draws an epoch's rows, in their order."""
        replayed = max(_MIN_REPLAYED, round(_REPLAYED_FOR_A_NEW_IMAGE * len(self.new)))
        rows = torch.cat([torch.randperm(self.objective.replayed)[:replayed], self.new])
        return rows[torch.randperm(len(rows))]

    @torch.no_grad()
    def measure(self) -> None:
        student, rows = self.objective.student, self.objective.rows
        logits = student.head(rows.embed(student.top, "", silent, self.aside)).cpu()
        truth = self.objective.targets[self.aside].unsqueeze(1)
        self.scores.append(logits.softmax(dim=1).gather(1, truth).mean().item())

    @property
    def improving(self) -> bool:
        earlier, latest = self.scores[:-_PATIENCE], self.scores[-_PATIENCE:]
        return not earlier or max(latest) > max(earlier) + _MIN_GAIN
