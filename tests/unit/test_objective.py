"""Each term, alone, must reach the backbone's weights."""

import copy
from unittest.mock import Mock

import pytest
import torch

from everclass_training.learning.phases.augment import augment_pixels
from everclass_training.learning.phases.loop import _backward
from everclass_training.learning.phases.objective import Network, Objective, Teacher
from everclass_training.learning.progress import silent
from tests.support.learning import PLAIN_PIXELS, Pupil

EXEMPLARS, NEW_IMAGES = torch.arange(8), torch.arange(8, 12)


def objective_of(folder, features=0, attention=0, tau=0):
    overrides = f"[distillation]\nfeatures = {features}\nattention = {attention}\n"
    pupil = Pupil(folder, "d3former", f"{PLAIN_PIXELS}{overrides}[head]\nlogit_adjustment = {tau}")
    learner = pupil.learner
    images = pupil.images([0, 1], slice(4)) | pupil.images([2], slice(14))
    student = Network(learner.backbone.top, learner.head.extended(torch.randn(3, 24))).eval()
    old = copy.deepcopy(student).requires_grad_(False)
    for parameter in old.parameters():
        parameter += 0.02 * torch.randn_like(parameter)
    rows, targets = pupil.inputs.rows(list(images), silent), torch.tensor(list(images.values()))
    return Objective(learner.recipe, student, Teacher(old, features, None), rows, targets, 8)


def first_layer_gradient(objective, indices):
    objective(indices).backward()
    return next(objective.student.top.parameters()).grad


@pytest.mark.parametrize("term", ["features", "attention", "tau"])
def test_a_term_changes_the_gradient_of_the_first_layer(tmp_path, term):
    plain = first_layer_gradient(objective_of(tmp_path), EXEMPLARS)
    with_term = first_layer_gradient(objective_of(tmp_path, **{term: 1}), EXEMPLARS)
    assert plain.norm() > 0
    assert (with_term - plain).norm() > 1e-3 * plain.norm()


def test_d3former_distils_on_exemplars_only(tmp_path):
    plain = first_layer_gradient(objective_of(tmp_path), NEW_IMAGES)
    distilled = first_layer_gradient(objective_of(tmp_path, features=1, attention=1), NEW_IMAGES)
    assert torch.equal(plain, distilled)


def test_a_batch_that_does_not_fit_is_accumulated_to_the_same_gradient(tmp_path):
    whole = first_layer_gradient(objective_of(tmp_path), torch.arange(11))
    objective = objective_of(tmp_path)

    class Cramped:
        student, rows = objective.student, objective.rows

        def __call__(self, indices):
            if len(indices) > 3:
                raise torch.OutOfMemoryError
            return objective(indices)

    _, pieces = _backward(Cramped(), torch.arange(11), pieces=1)
    assert pieces == 4
    gradient = next(objective.student.top.parameters()).grad
    assert (gradient - whole).norm() < 1e-4 * whole.norm()


def test_images_augmented_ahead_reach_their_own_batches(tmp_path, monkeypatch):
    objective, batches = objective_of(tmp_path), torch.randperm(22).tensor_split(7)
    one_by_one = [objective(indices).item() for indices in batches]
    augment = Mock(wraps=augment_pixels)
    monkeypatch.setattr("everclass_training.learning.phases.objective.augment_pixels", augment)
    assert [objective(indices).item() for indices in objective.prepared(batches)] == one_by_one
    assert augment.call_count == 1
