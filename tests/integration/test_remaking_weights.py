"""Lost weights come back from the recipe on any processor, but never as other weights."""

import threading

import numpy as np
import pytest
import safetensors.numpy

from everclass_core.backup import back_up
from everclass_core.blobs import Blobs
from everclass_core.checking import check_blobs
from everclass_core.index.storage.index import Index
from everclass_core.index.versions.publishing import set_start
from everclass_core.restore import restore
from everclass_training.learning.checkpoint import tensors_of
from everclass_training.learning.learner import Learner
from everclass_training.learning.recipes import load_recipe
from everclass_training.worker import mender
from everclass_training.worker.child.messages import Event
from everclass_training.worker.child.remake import run_remake
from everclass_training.worker.fingerprints import fingerprint_of, matches, take_fingerprints
from tests.support.learning import CPU, recipe_file
from tests.support.state import colour_base


def as_is(weights):
    return weights


def rounded_otherwise(weights):
    """Every value is one step away, where real processors differ in a few."""
    steps = np.random.default_rng(0).choice([-1, 1], weights.shape) * (weights != 0)
    return np.asarray(weights + steps * np.spacing(weights), np.float32)


def finetuned(weights):
    noise = np.random.default_rng(0).normal(size=weights.shape)
    return np.asarray(weights * (1 + noise / 1000), np.float32)


def rescaled(weights):
    return np.asarray(weights * 1.01, np.float32)


def saved(tensors, change):
    return safetensors.numpy.save({key: change(each.numpy()) for key, each in tensors.items()})


@pytest.fixture
def learner(tmp_path):
    return Learner.start(load_recipe(str(recipe_file(tmp_path, "default"))), CPU)


@pytest.fixture
def lose_weights(lanes, learner, index, blobs):
    """Of a start that was made on a machine which gave them with this change."""

    def lose(change, *, fingerprinted=True):
        trunk, top = tensors_of(learner.backbone.trunk), learner.tensors()
        lost = [blobs.put(saved(tensors, change)) for tensors in (trunk, top)]
        recipe = learner.recipe.model_dump()
        start = colour_base(blobs, recipe=recipe, trunk_weights=lost[0], learner_weights=lost[1])
        set_start(index, start)
        if fingerprinted:
            take_fingerprints(index, blobs)
        for digest in lost:
            blobs.delete(digest)
        return set(lost)

    return lose


@pytest.fixture
def left_after_mending(monkeypatch):
    def mend(settings, lost):
        def child(request, _):
            return Event(remake=run_remake(request.remake, settings))

        monkeypatch.setattr(mender, "run_child", child)
        index = Index(settings)
        mender.Mender(settings, index, threading.Event()).mend(lost)
        found = check_blobs(index, Blobs.of(settings), lambda *_: None)
        return {each.blob for each in found.damaged}

    return mend


def test_the_very_same_bytes_need_no_fingerprint(lose_weights, left_after_mending, settings):
    assert left_after_mending(settings, lose_weights(as_is, fingerprinted=False)) == set()


def test_weights_come_back_after_a_restore_on_another_processor(
    lose_weights, left_after_mending, settings, index, blobs, tmp_path
):
    lost = lose_weights(rounded_otherwise)
    back_up(blobs, place := str(tmp_path / "backup"), lambda *_: None)
    elsewhere = settings.model_copy(update={"namespace": f"{settings.namespace}-restored"})
    restored = restore(Blobs.of(elsewhere), place, lambda *_: None)
    assert {each.blob for each in restored.damaged} == lost
    assert left_after_mending(elsewhere, lost) == set()
    assert Index(elsewhere).live_version() == index.live_version()


@pytest.mark.parametrize(
    ("change", "fingerprinted"), [(finetuned, True), (rescaled, True), (rounded_otherwise, False)]
)
def test_weights_that_may_be_others_are_refused(
    lose_weights, left_after_mending, settings, caplog, change, fingerprinted
):
    lost = lose_weights(change, fingerprinted=fingerprinted)
    assert left_after_mending(settings, lost) == lost
    assert "The recipe gives other weights" in caplog.text


def test_a_change_to_any_one_tensor_shows(learner):
    tensors = {key: each.numpy() for key, each in tensors_of(learner.backbone.trunk).items()}
    fingerprint = fingerprint_of(safetensors.numpy.save(tensors))
    unnoticed = [
        key
        for key, each in tensors.items()
        if matches(safetensors.numpy.save(tensors | {key: each + np.float32(0.01)}), fingerprint)
    ]
    assert (len(tensors) > 10, unnoticed) == (True, [])


def test_stored_fingerprints_stay_valid():
    """The first tensor has the norm 1 and lies at 0, and the second the norm e and lies at 2."""
    weights = {"a": np.array([1, 0], np.float32), "b": np.array([0, np.e], np.float32)}
    waves = np.array([0.7, 1.3, 1.9, 2.9])
    assert matches(safetensors.numpy.save(weights), [*(1 + np.cos(2 * waves) + np.cos(waves))])
