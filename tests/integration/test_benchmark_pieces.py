"""The papers' protocols take hours, so they must go on from the middle of a phase."""

import itertools
import json
from types import SimpleNamespace

import pytest
import safetensors.numpy

from everclass.commands.benchmark import benchmark
from everclass_training.learning.phases import checkpoint
from tests.support.learning import recipe_file
from tests.support.pictures import training_digits, unseen_digits, write_files

EPOCHS, STEPS = 3, 2


class TimeIsUp(BaseException):
    pass


@pytest.mark.parametrize("method", ["vitil", "d3former"])
def test_a_run_stopped_after_every_epoch_ends_with_the_same_weights(tmp_path, monkeypatch, method):
    labels = ("zero", "one", "two")
    write_files(tmp_path / "data/train", training_digits(*labels, part=slice(8)))
    write_files(tmp_path / "data/test", unseen_digits(*labels))
    recipe, save = str(recipe_file(tmp_path, method)), checkpoint.Checkpoint.save

    def run(out):
        benchmark(tmp_path / "data", 2, 1, recipe, epochs=EPOCHS, out=tmp_path / out)
        weights = safetensors.numpy.load_file(tmp_path / out / "state.safetensors")
        results = json.loads((tmp_path / out / "results.json").read_text())
        return {name: each.tobytes() for name, each in weights.items()}, results["last"]

    def save_and_stop(*arguments):
        save(*arguments)
        raise TimeIsUp

    whole = run("whole")
    monkeypatch.setattr(
        checkpoint, "time", SimpleNamespace(monotonic=itertools.count(0, 60).__next__)
    )
    monkeypatch.setattr(checkpoint.Checkpoint, "save", save_and_stop)
    for _ in range(EPOCHS * STEPS):
        with pytest.raises(TimeIsUp):
            run("pieces")
    assert run("pieces") == whole
