import torch

from everclass_training.benchmark.step_time import time_step
from everclass_training.learning.phases.objective import Objective
from everclass_training.recipes.recipe import load_recipe


def test_a_steps_time_is_that_of_one_whole_batch(monkeypatch):
    seen, loss_of = [], Objective.__call__

    def counted(objective, indices):
        seen.extend(indices.tolist())
        return loss_of(objective, indices)

    monkeypatch.setattr(Objective, "__call__", counted)
    monkeypatch.setattr("time.perf_counter", lambda: len(seen) / 1000)  # a millisecond an image
    took = time_step(load_recipe("vitil-cifar"), torch.device("cpu"), steps=2, batch_size=4)
    assert [round(each) for each in took] == [4, 4]
