"""A model that moves between workers with and without a GPU trains as suits each of them."""

import threading

import pytest
import torch
from torch.overrides import _pop_mode_temporarily

from everclass_core.index.actions.control import rebuild
from everclass_core.index.versions.publishing import set_start
from everclass_core.records.jobs import Lane, Rebuild
from everclass_training.learning.progress import silent
from everclass_training.recipes.recipe import load_recipe
from everclass_training.recipes.tables import recipe_for_phase, tables_for_both
from everclass_training.worker.child import phase, start
from everclass_training.worker.child.messages import Event, PhaseRequest, StartRequest
from everclass_training.worker.lanes.phase_lane import PhaseLane
from everclass_training.worker.lanes.runner import Runner
from tests.support.lanes import Lanes
from tests.support.learning import recipe_file
from tests.support.pictures import training_digits
from tests.support.pretend_gpu import GPU, pretend_gpu
from tests.support.state import colour_base

BY_DEVICE = """
[backbone]
trained_blocks = 1
[schedule]
first_epochs = 1
later_epochs = 1
[cuda.backbone]
trained_blocks = 2
[cuda.schedule]
first_epochs = 2
later_epochs = 2
"""
BLOCKS, EPOCHS = {"cpu": 1, "cuda": 2}, {"cpu": 1, "cuda": 2}
MOVES = pytest.mark.parametrize(("first", "then"), [("cpu", "cuda"), ("cuda", "cpu")])


class Fleet(Lanes):
    """Real lanes and real settling of recipes, around the colour model."""

    def __init__(self, settings, monkeypatch):
        super().__init__(settings, recipe=load_recipe("small").model_dump())
        self._settings = settings
        monkeypatch.setattr(start, "choose_device", lambda _: torch.device(self._device))
        monkeypatch.setattr(start, "_export", lambda *_: colour_base(self.blobs))
        monkeypatch.setattr(PhaseLane, "_whole_starts", lambda _: [])

    def worker(self, device, recipe=None):
        """Starts one. Calling the result makes it the one that takes the next jobs."""
        settings = self._settings.model_copy(update={"recipe": recipe and str(recipe)})
        lane = PhaseLane(settings, self.index, self._child)
        runner = Runner(settings, self.index, Lane.PHASE, lane.work, threading.Event())

        def take_over():
            self._device, self._runners[Lane.PHASE] = device, runner

        take_over()
        lane.settle_recipe()
        return take_over

    def rebuild(self, recipe=None):
        rebuild(self.index, Rebuild(recipe=recipe), "test")
        self.learn_all()

    @property
    def last(self):
        return self.ran.backbone.trained_blocks, self.ran.schedule.later_epochs

    def _child(self, request, watch):
        if request.start:
            return Event(start=start.run_start(request.start, self._settings))
        tables, parent = request.phase.recipe, request.phase.parent
        self.ran = recipe_for_phase(tables, parent, cuda=self._device == "cuda")
        self._changes = {"recipe": self.ran.model_dump(), "tables": tables}
        return super()._child(request, watch)


@pytest.fixture
def fleet(settings, monkeypatch):
    return Fleet(settings, monkeypatch)


@pytest.fixture
def recipe(tmp_path):
    return recipe_file(tmp_path, "default", BY_DEVICE)


@MOVES
@pytest.mark.parametrize("named_again", [False, True])
def test_the_schedule_follows_the_worker_and_the_split_waits_for_a_rebuild(
    fleet, recipe, first, then, named_again
):
    fleet.worker(first, recipe)
    fleet.learn(red=8, green=8)
    assert fleet.last == (BLOCKS[first], EPOCHS[first])
    fleet.worker(then, recipe if named_again else None)
    recipe.unlink()
    fleet.learn(blue=8)
    assert fleet.last == (BLOCKS[first], EPOCHS[then])
    fleet.rebuild()
    assert fleet.last == (BLOCKS[then], EPOCHS[then])


@MOVES
def test_a_worker_goes_on_in_its_own_way_from_another_s_rebuild(fleet, recipe, first, then):
    use_other = fleet.worker(then, "small")
    fleet.learn(red=8, green=8)
    fleet.worker(first)
    fleet.rebuild(tables_for_both(str(recipe)))
    assert fleet.last == (BLOCKS[first], EPOCHS[first])
    use_other()
    fleet.learn(blue=8)
    assert fleet.last == (BLOCKS[first], EPOCHS[then])


def test_a_rebuild_can_return_to_the_recipe_that_the_worker_s_own_replaced(fleet, recipe):
    tables = tables_for_both(str(recipe))
    fleet.worker("cpu", recipe)
    fleet.learn(red=8, green=8)
    recipe.write_text(recipe.read_text().replace("later_epochs = 1", "later_epochs = 3"))
    fleet.worker("cpu", recipe)
    fleet.learn(blue=8)
    assert fleet.last == (1, 3)
    fleet.rebuild(tables)
    assert fleet.last == (1, 1)


@pytest.mark.parametrize(
    ("name", "stored", "device", "expected"),
    [
        ("default", (12, 6, 0.6, "resized", 0.5), "cpu", (3, "none")),
        ("small", (5, 3, 0.4, "none", 0.08), "cuda", (6, "resized")),
        ("default", (5, 4, 0.4, "none", 0.08), "cuda", (4, "none")),
        ("mine", (5, 3, 0.4, "none", 0.08), "cuda", (3, "none")),
    ],
)
def test_a_base_without_tables_follows_the_worker_if_its_recipe_was_built_in(
    fleet, name, stored, device, expected
):
    old = load_recipe("small").model_dump() | {"name": name}
    old["schedule"] |= zip(("first_epochs", "later_epochs"), stored[:2], strict=True)
    old["augmentation"] |= zip(("token_share", "crop", "min_crop_area"), stored[2:], strict=True)
    set_start(fleet.index, colour_base(fleet.blobs, recipe=old))
    fleet.worker(device)
    fleet.learn(red=8, green=8)
    assert (fleet.ran.schedule.later_epochs, fleet.ran.augmentation.crop) == expected
    assert fleet.ran.backbone.model_dump() == old["backbone"]


@pytest.mark.filterwarnings("ignore:.*CUDA is not available")
def test_real_phases_move_from_a_pretend_gpu_to_the_cpu_and_back(
    settings, blobs, recipe, monkeypatch
):
    export = torch.onnx.export

    def export_on_the_cpu(module, examples, **options):
        assert {each.device.type for each in (*module.parameters(), *examples)} == {"cpu"}
        with _pop_mode_temporarily():  # the exporter traces with tensors of its own
            return export(module, examples, **options)

    monkeypatch.setattr(torch.onnx, "export", export_on_the_cpu)
    monkeypatch.setattr(start, "choose_device", lambda _: GPU)
    with pretend_gpu():
        request = StartRequest(recipe=str(recipe), starts=[], present=None, in_use=False)
        base, exemplars = start.run_start(request, settings).start, {}
    tables = base.tables
    steps = [{"zero": 1, "one": 2}, {"two": 3}, {"three": 4}]
    for device, classes in zip((GPU, torch.device("cpu"), GPU), steps, strict=True):
        files = training_digits(*classes)
        images = {blobs.put(data): classes[name.split("/")[0]] for name, data in files.items()}
        parent = base.but(tables={})
        request = PhaseRequest(
            recipe=tables, parent=parent, exemplars=exemplars, images=images, absorbed=[1]
        )
        monkeypatch.setattr(phase, "choose_device", lambda _, device=device: device)
        with pretend_gpu():
            result = phase.run_phase(request, settings, silent, lambda: None)
        base, exemplars = result.base, result.exemplars
        assert (result.device, base.tables) == (str(device), tables)
        assert base.recipe["schedule"]["later_epochs"] == EPOCHS[device.type]
        assert base.recipe["backbone"]["trained_blocks"] == BLOCKS["cuda"]
        assert base.export_error < 0.01
