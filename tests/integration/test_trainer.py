"""The process that trains stays warm between phases, and a top is exported only once."""

import shutil

import onnx
import psutil
import pytest

from everclass_core.blobs.store import Store
from everclass_core.classifiers.registry import Classifiers
from everclass_core.index.transactions.index import Index
from everclass_core.index.versions.retention import blobs_of_base
from everclass_training.learning.progress import silent
from everclass_training.worker.child import process
from everclass_training.worker.child.messages import Event, PhaseRequest, Request, StartRequest
from everclass_training.worker.child.phase import run_phase
from everclass_training.worker.child.process import run_child
from everclass_training.worker.child.start import run_start
from everclass_training.worker.lanes.heartbeat import Stopping
from everclass_training.worker.lanes.phase_lane import PhaseLane
from tests.support.learning import recipe_file
from tests.support.pictures import training_digits
from tests.support.processes import alive, environment_of, eventually

RECIPE = '[schedule]\nfirst_epochs = 2\n[augmentation]\ncrop = "resized"\nmix = "always"'


def first_phase(settings, folder, *digits):
    blobs, recipe = Store(settings), str(recipe_file(folder, "default", RECIPE))
    start = run_start(StartRequest(recipe=recipe, starts=[], present=None, in_use=False), settings)
    files = training_digits(*digits)
    images = {blobs.put(data): digits.index(name.split("/")[0]) for name, data in files.items()}
    return PhaseRequest(
        recipe=start.recipe, parent=start.start, exemplars={}, images=images, absorbed=[1]
    )


def trainers():
    children = alive(psutil.Process().children())
    return [each for each in children if "child_main" in " ".join(each.cmdline())]


def stop(_event):
    raise Stopping


@pytest.fixture
def train(settings, monkeypatch):
    for name, value in environment_of(settings).items():
        monkeypatch.setenv(name, value)
    process._waiting.dismiss()
    yield lambda own, phase, watch=lambda _: None: run_child(own, Request(phase=phase), watch).phase
    process._waiting.dismiss()


def test_one_warm_trainer_serves_all_classifiers_as_a_cold_one_would(settings, tmp_path, train):
    other = settings.model_copy(update={"namespace": f"{settings.namespace}-other"})
    ours = first_phase(settings, tmp_path, "zero", "one")
    theirs = first_phase(other, tmp_path, "two", "three", "four")

    cold = train(settings, ours)
    (trainer,) = trainers()
    learned = train(other, theirs).base.learner_weights
    assert Store(other).find(learned)
    assert not Store(settings).find(learned)
    shutil.rmtree(settings.work_dir)
    assert train(settings, ours) == cold
    assert trainers() == [trainer]

    train(settings.model_copy(update={"trainer_idle_seconds": 0.1}), ours)
    eventually(lambda: not trainers())


def test_a_trainer_that_died_waiting_fails_no_job_and_one_that_is_stopped_dies(settings, train):
    process._waiting.keep(dead := process._Trainer(), 600)
    dead.process.kill()
    dead.process.wait()
    with pytest.raises(Stopping):  # and not "the training process was killed"
        train(settings, None, stop)
    assert not trainers()


def test_a_second_classifier_takes_the_firsts_start_if_it_is_whole(settings, tmp_path):
    recipe, asked = str(recipe_file(tmp_path, "default")), []

    def start_of(own):
        def run(request, _watch):
            asked.append(own.namespace)
            return Event(start=run_start(request.start, own))

        PhaseLane(own, Index(own), run).settle_recipe(recipe)
        (start,) = Index(own).bases.all()
        assert all(map(Store(own).find, blobs_of_base(start)))
        return start

    first, classifiers = start_of(settings), Classifiers(settings)
    second, third = (
        classifiers.settings_of(classifiers.create(f"{settings.namespace}-{n}")) for n in (2, 3)
    )
    assert (start_of(second), asked) == (first, [settings.namespace])
    for own in (settings, second):
        Store(own).delete(first.trunk_weights)
    assert start_of(third) == first
    assert asked == [settings.namespace, third.namespace]


def unmark(model):
    del model.metadata_props[:]


def rename_a_weight(model):
    former = model.graph.initializer[-1].name
    model.graph.initializer[-1].name = "folded"
    for node in model.graph.node:
        node.input[:] = ["folded" if name == former else name for name in node.input]


def compute_something_else(model):
    [node for node in model.graph.node if node.op_type == "Add"][-1].op_type = "Sub"


@pytest.mark.parametrize("spoil", [unmark, rename_a_weight, compute_something_else])
def test_a_graph_that_cannot_be_refilled_is_exported(settings, blobs, tmp_path, exports, spoil):
    request = first_phase(settings, tmp_path, "zero", "one")
    model = onnx.load_from_string(blobs.get(request.parent.top_onnx))
    spoil(model)
    parent = request.parent.but(top_onnx=blobs.put(model.SerializeToString()))
    exports.clear()
    base = run_phase(request.but(parent=parent), settings, silent, lambda: None).base
    assert base.export_error < 0.01
    assert run_phase(request, settings, silent, lambda: None).base.top_onnx == base.top_onnx
    assert exports == ["embeddings"]
