"""Runs a protocol on the worker's learning code, and picks it up again after an interruption."""

import hashlib
import json
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from everclass_core.arrays import Array
from everclass_core.errors import Conflict, Invalid
from everclass_training.benchmark.datasets import Dataset
from everclass_training.benchmark.plots import plot_accuracy, plot_confusion
from everclass_training.benchmark.results import Results
from everclass_training.learning.checkpoint import Checkpoint, tensors_of, write_tensors
from everclass_training.learning.inputs import Inputs
from everclass_training.learning.learner import Learner
from everclass_training.learning.progress import Report
from everclass_training.learning.recipes import Recipe


@dataclass(frozen=True)
class Benchmark:
    dataset: Dataset
    order: list[str]
    groups: list[range]
    recipe: Recipe

    def fingerprint(self) -> str:
        images = [(self.dataset.train[name], self.dataset.test.get(name)) for name in self.order]
        whole = repr((self.recipe.model_dump_json(), self.groups, self.order, images))
        return hashlib.sha256(whole.encode()).hexdigest()[:12]

    def images(self, split: dict[str, list[str]], classes: range) -> dict[str, int]:
        return {key: at for at in classes for key in split.get(self.order[at], [])}


def run_benchmark(
    benchmark: Benchmark,
    out: Path,
    device: torch.device,
    *,
    cache: Path | None,
    memory_budget: int,
    report_for_step: Callable[[int], Report],
) -> Results:
    """Writes results.json after each step, and the plots at the end."""
    dataset, groups, recipe = benchmark.dataset, benchmark.groups, benchmark.recipe
    if not benchmark.images(dataset.test, groups[0]):
        raise Invalid("bad_dataset", "No class of the first step has test images: add some.")
    _claim_folder(out, benchmark.fingerprint())
    learner = Learner.start(recipe, device)
    scratch = out / "scratch"
    inputs = inputs_for(learner, dataset, cache or scratch, memory_budget)

    state = out / "state.safetensors"
    if state.exists():
        results, confusion = _resume(state, learner)
    else:
        name = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
        results = Results(recipe=recipe, device=name, class_order=benchmark.order)
    for step in range(len(results.steps), len(groups)):
        started, report = time.monotonic(), report_for_step(step)
        checkpoint = Checkpoint(scratch / f"step-{step}.safetensors")
        new_images = benchmark.images(dataset.train, groups[step])
        head = learner.learn(new_images, inputs, report, checkpoint).head
        truth = benchmark.images(dataset.test, range(groups[step].stop))
        embeddings = inputs.rows(list(truth), report).embed(learner.backbone.top, "testing", report)
        predicted = head.logits(embeddings.cpu().numpy()).argmax(axis=1)
        confusion = np.zeros((groups[step].stop,) * 2, np.int64)
        np.add.at(confusion, (list(truth.values()), predicted), 1)
        results = results.with_step(confusion, groups[: step + 1], time.monotonic() - started)
        (out / "results.json").write_text(results.model_dump_json(indent=2), encoding="utf-8")
        _save(state, learner, results, confusion)

    plot_accuracy(results, out / "accuracy.png")
    plot_confusion(results, confusion, out / "confusion.png")
    shutil.rmtree(scratch, ignore_errors=True)
    return results


def inputs_for(learner: Learner, dataset: Dataset, cache: Path, memory_budget: int) -> Inputs:
    trunk, size = learner.backbone.trunk, learner.backbone.image_size
    trunk_id = hashlib.sha256(safetensors.torch.save(tensors_of(trunk))).hexdigest()[:32]
    folder = cache / f"{trunk_id}-{size}-{learner.backbone.width}"
    return Inputs(partial(dataset.read_pixels, size), trunk, learner.device, folder, memory_budget)


def _claim_folder(out: Path, fingerprint: str) -> None:
    marker = out / "fingerprint"
    # The run deletes its scratch folder at the end, so that must not be somebody else's.
    foreign = marker.read_text() != fingerprint if marker.exists() else (out / "scratch").exists()
    if foreign and (not marker.exists() or any(out.rglob("*.safetensors"))):
        raise Conflict(
            "other_run", f"{out} holds a run with other data or settings: choose another --out."
        )
    out.mkdir(parents=True, exist_ok=True)
    marker.write_text(fingerprint)


def _save(path: Path, learner: Learner, results: Results, confusion: Array) -> None:
    notes = {"results": results.model_dump_json(), "exemplars": json.dumps(learner.exemplars)}
    write_tensors(path, learner.tensors() | {"confusion": torch.from_numpy(confusion)}, notes)


def _resume(path: Path, learner: Learner) -> tuple[Results, Array]:
    with safetensors.safe_open(path, "pt") as file:
        notes = file.metadata()
    tensors = safetensors.torch.load_file(path)
    confusion = tensors.pop("confusion").numpy()
    results = Results.model_validate_json(notes["results"])
    exemplars = {int(class_id): keys for class_id, keys in json.loads(notes["exemplars"]).items()}
    learner.restore(tensors, len(results.steps), exemplars)
    return results, confusion
