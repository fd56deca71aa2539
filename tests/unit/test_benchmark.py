import gzip
import os
import pickle
import struct

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.io import savemat

from everclass_core.errors import Conflict, Invalid
from everclass_training.benchmark.datasets import Dataset, open_dataset
from everclass_training.benchmark.protocol import class_groups, class_order, fit_recipe
from everclass_training.benchmark.results import Cost, OverSeeds, Results
from everclass_training.benchmark.run import Benchmark, run_benchmark
from everclass_training.learning.progress import silent
from everclass_training.recipes.recipe import load_recipe
from tests.support.learning import CPU, recipe_file
from tests.support.pictures import training_digits, unseen_digits, write_files

COLOUR = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), dtype=np.uint8)
PLANES = COLOUR.transpose(0, 3, 1, 2).reshape(2, -1)
GREY = COLOUR[..., :1].repeat(3, axis=3)


def cifar_python(folder):
    (folder / "meta").write_bytes(pickle.dumps({"fine_label_names": ["0", "7"]}, 2))
    for split in ("train", "test"):
        (folder / split).write_bytes(pickle.dumps({"data": PLANES, "fine_labels": [1, 0]}, 2))
    return COLOUR


def cifar_binary(folder):
    (folder / "fine_label_names.txt").write_text("0\n7\n")
    for split in ("train", "test"):
        np.hstack([np.uint8([[9, 1], [9, 0]]), PLANES]).tofile(folder / f"{split}.bin")
    return COLOUR


def mnist(folder):
    images = struct.pack(">4i", 2051, 2, 32, 32) + GREY[..., 0].tobytes()
    for split in ("train", "t10k"):
        (folder / f"{split}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2i2B", 2049, 2, 7, 0))
    return GREY


def svhn(folder):
    for split in ("train", "test"):
        savemat(
            folder / f"{split}_32x32.mat", {"X": COLOUR.transpose(1, 2, 3, 0), "y": [[7], [10]]}
        )
    return COLOUR


@pytest.mark.parametrize("write", [cifar_python, cifar_binary, mnist, svhn])
def test_standard_files_give_their_pixels_and_labels(tmp_path, write):
    expected = write(tmp_path)
    dataset = open_dataset(tmp_path, None, None, None)
    pixels = dataset.read_pixels(32, [*dataset.train["7"], *dataset.test["0"]])
    np.testing.assert_array_equal(pixels, expected)


def test_a_pickle_may_hold_only_arrays(tmp_path):
    cifar_python(tmp_path)
    (tmp_path / "meta").write_bytes(pickle.dumps(os.getcwd))
    with pytest.raises(Invalid, match="getcwd"):
        open_dataset(tmp_path, None, None, None)


def test_the_class_order_is_icarls():
    assert class_order([f"{n:02}" for n in range(100)], None, 5) == ["68", "56", "78", "08", "23"]


def test_an_order_file_with_an_unknown_class_is_refused(tmp_path):
    (tmp_path / "order").write_text("b\r\nc\r\n")
    with pytest.raises(Invalid, match="'c'"):
        class_order(["a", "b"], tmp_path / "order", None)


@pytest.mark.parametrize(
    ("recipe", "base", "increment", "epochs"),
    [
        ("vitil-cifar", 50, 10, (800, 50)),
        ("vitil-cifar", 10, 10, (800, 200)),
        ("d3former-cifar", 50, 10, (250, 250)),
        ("d3former-cifar", 50, 2, (150, 150)),
    ],
)
def test_epochs_follow_the_protocol_as_in_the_papers(recipe, base, increment, epochs):
    fitted = fit_recipe(load_recipe(recipe), class_groups(100, base, increment), None, None)
    assert (fitted.schedule.first_epochs, fitted.schedule.later_epochs) == epochs


def test_figures_from_confusion_matrices():
    groups = class_groups(3, 2, 2)
    results = Results(recipe=load_recipe("small"), device="cpu", class_order=list("abc"))
    results = results.with_step(np.array([[9, 1], [1, 9]]), groups[:1], Cost(seconds=1))
    results = results.with_step(
        np.array([[7, 0, 3], [0, 7, 3], [1, 0, 19]]), groups, Cost(seconds=1)
    )
    assert [(step.accuracy, step.old, step.new) for step in results.steps] == [
        (90, None, 90),
        (82.5, 70, 95),
    ]
    assert (results.average, results.last, results.forgetting) == (86.25, 82.5, 20)
    assert results.accuracy_matrix == [[90], [70, 95]]


def test_a_step_that_is_not_scored_counts_in_no_figure_and_seeds_give_a_range():
    groups, cost = class_groups(4, 2, 1), Cost(seconds=3, learning_seconds=2)

    def run(right):
        results = Results(recipe=load_recipe("small"), device="cpu", class_order=list("abcd"))
        results = results.with_step(np.diag([5, 5]), groups[:1], cost)
        results = results.with_step(np.zeros((3, 3), int), groups[:2], cost)
        assert (results.last, results.forgetting) == (100, 0)
        last = np.diag([right, 5, 5, 5])
        last[0, 3] = 5 - right
        return results.with_step(last, groups, cost)

    summary = OverSeeds.of([run(1), run(3)])
    assert [step.accuracy for step in summary.runs[0].steps] == [100, None, 80]
    assert summary.last.model_dump() == {"mean": 85, "low": 80, "high": 90}
    assert (summary.average.mean, summary.learning_seconds.mean) == (92.5, 6)


@pytest.mark.parametrize(
    ("method", "overrides"), [("vitil", ""), ("default", "[increment]\nreplay = 4\nembed = 2")]
)
def test_an_interrupted_run_resumes_to_the_same_result(tmp_path, method, overrides):
    labels = ["zero", "one", "two", "three"]
    write_files(tmp_path / "data/train", training_digits(*labels))
    write_files(tmp_path / "data/test", unseen_digits(*labels))
    dataset = open_dataset(tmp_path / "data", None, None, None)
    recipe = load_recipe(str(recipe_file(tmp_path, method, overrides)))
    started = []

    def run(out, stop_at=None, order=labels):
        def report_for_step(step):
            if step == stop_at:
                raise KeyboardInterrupt
            started.append(step)
            return silent

        plan = Benchmark(dataset, order, class_groups(4, 2, 1), recipe)
        options = {"cache": None, "memory_budget": 2**30, "report_for_step": report_for_step}
        return run_benchmark(plan, tmp_path / out, CPU, **options)

    with pytest.raises(KeyboardInterrupt):
        run("resumed", stop_at=2)
    with pytest.raises(Conflict, match="--out"):
        run("resumed", order=labels[::-1])
    resumed = run("resumed")
    assert started == [0, 1, 2]
    assert resumed.accuracy_matrix == run("straight").accuracy_matrix
    states = [load_file(tmp_path / out / "state.safetensors") for out in ("resumed", "straight")]
    np.testing.assert_equal(*states)
    assert all(step.peak_mb > 50 and step.learning_seconds > 0 for step in resumed.steps)


@pytest.mark.parametrize("burst", [False, True])
def test_shots_thin_out_only_the_later_classes(burst):
    train = {name: [f"{name}{n:02}" for n in range(30)] for name in "abc"} | {"d": ["d00"]}

    def drawn(seed):
        dataset, recipe = Dataset(train, {}, {}), load_recipe({"seed": seed})
        return Benchmark(dataset, [*"abcd"], class_groups(4, 2, 1), recipe, 4, burst).train

    assert [len(keys) for keys in drawn(0).values()] == [30, 30, 4, 1]
    assert drawn(0) == drawn(0) != drawn(1)
    assert (np.ptp([int(key[1:]) for key in drawn(0)["c"]]) == 3) == burst


def test_added_classes_are_reported_together():
    results = Results(recipe=load_recipe("default"), device="cpu", class_order=[*"abcd"])
    confusion = np.diag([4, 4, 1, 3])
    confusion[2:, 0] = 3, 1
    step = results.with_step(confusion, class_groups(4, 2, 1), Cost(seconds=1)).steps[0]
    assert (step.old, step.new, step.added) == (75, 75, 50)
