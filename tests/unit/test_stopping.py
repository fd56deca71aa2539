"""A long phase goes on while its own validation improves."""

import pytest
import torch

from everclass_training.learning.phases.checkpoint import Checkpoint
from everclass_training.learning.phases.objective import Objective
from everclass_training.learning.phases.planning import Plan
from everclass_training.learning.phases.validation import Validation
from tests.support.learning import Pupil

RECIPE = """
[schedule]
first_epochs = 1
later_epochs = 3
batch_size = 64
[increment]
long_extra_epochs = 4
"""


class Phase:
    """Learns two digits after two others, and notes the rows that each epoch trains on."""

    def __init__(self, folder, monkeypatch, scores=None, length="long", images=30, checkpoint=None):
        pupil = Pupil(folder, "default", RECIPE)
        pupil.learn([0, 1], slice(5))
        self.epochs, self.progress, self.validation = [], [], None
        prepared, measure = Objective.prepared, Validation.measure

        def noted(objective, batches):
            self.epochs.append(set(torch.cat(batches).tolist()))
            return prepared(objective, batches)

        def measured(validation):
            self.validation = validation
            measure(validation)
            if scores:
                validation.scores[-1] = scores[len(validation.scores) - 1]

        def report(stage, done, total, loss=None):
            if stage == "training":
                self.progress.append(done / total)

        replay = tuple(key for keys in pupil.learner.exemplars.values() for key in keys)
        plan = Plan(phase=length, reason="", replay=replay)
        with monkeypatch.context() as patch:
            patch.setattr(Objective, "prepared", noted)
            patch.setattr(Validation, "measure", measured)
            pupil.learn([2, 3], slice(images), report=report, checkpoint=checkpoint, plan=plan)
        self.weights = pupil.learner.tensors()


@pytest.mark.parametrize(
    ("scores", "epochs"),
    [
        ([0.5, 0.5, 0.505], 6),
        ([0.5, 0.6, 0.55, 0.7, 0.7, 0.6], 9),
        ([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7], 10),
    ],
)
def test_it_ends_on_a_plateau_or_at_its_bound(tmp_path, monkeypatch, scores, epochs):
    phase = Phase(tmp_path, monkeypatch, scores)
    assert len(phase.epochs) == epochs
    assert phase.progress == sorted(phase.progress)
    assert phase.progress[-1] == 1


def test_validation_images_are_new_ones_and_are_learned_only_at_the_end(tmp_path, monkeypatch):
    phase = Phase(tmp_path, monkeypatch)
    aside, scores = phase.validation.aside, phase.validation.scores
    assert phase.validation.objective.targets[aside].tolist() == [2] * 6 + [3] * 6
    assert all(rows.isdisjoint(aside.tolist()) for rows in phase.epochs[:-3])
    assert phase.epochs[-3:] == [set(range(70))] * 3
    assert 0 < scores[0] < scores[-1] < 1


@pytest.mark.parametrize(("length", "images", "epochs"), [("short", 30, 3), ("long", 8, 6)])
def test_an_easy_or_small_increment_trains_no_longer(tmp_path, monkeypatch, length, images, epochs):
    phase = Phase(tmp_path, monkeypatch, length=length, images=images)
    assert (len(phase.epochs), phase.validation) == (epochs, None)


def test_stopped_after_every_epoch_it_ends_with_the_same_weights(tmp_path, monkeypatch):
    def stop():
        raise KeyboardInterrupt

    scores, checkpoint = [0.5, 0.6, 0.6, 0.6], Checkpoint(tmp_path / "checkpoint", 0, stop)
    whole = Phase(tmp_path, monkeypatch, scores)
    for _ in whole.epochs:
        with pytest.raises(KeyboardInterrupt):
            Phase(tmp_path, monkeypatch, scores, checkpoint=checkpoint)
    resumed = Phase(tmp_path, monkeypatch, scores, checkpoint=checkpoint)
    assert (len(whole.epochs), resumed.epochs) == (7, [])
    torch.testing.assert_close(resumed.weights, whole.weights, rtol=0, atol=0)
