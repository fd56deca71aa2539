"""Runs a protocol on the worker's learning code, and picks it up again after an interruption."""

import hashlib
import json
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from everclass_core.cache.arrays import Array
from everclass_core.errors import Conflict, Invalid
from everclass_training.benchmark.datasets import Dataset
from everclass_training.benchmark.memory import PeakMemory
from everclass_training.benchmark.plots import plot_accuracy, plot_confusion
from everclass_training.benchmark.protocol import draw_shots
from everclass_training.benchmark.results import Cost, Results
from everclass_training.learning.heads.drift import Embeddings
from everclass_training.learning.learner import Learner
from everclass_training.learning.phases.checkpoint import Checkpoint, tensors_of, write_tensors
from everclass_training.learning.phases.inputs import Inputs
from everclass_training.learning.progress import Report
from everclass_training.recipes.recipe import Recipe


@dataclass(frozen=True)
class Benchmark:
    dataset: Dataset
    order: list[str]
    groups: list[range]
    recipe: Recipe
    shots: int | None = None  # photos of each class after the first step
    burst: bool = False

    @cached_property
    def train(self) -> dict[str, list[str]]:
        train, random = dict(self.dataset.train), np.random.default_rng(self.recipe.seed)
        if self.shots:
            for name in self.order[self.groups[0].stop :]:
                train[name] = draw_shots(train[name], self.shots, random, burst=self.burst)
        return train

    def fingerprint(self) -> str:
        images = [(self.train[name], self.dataset.test.get(name)) for name in self.order]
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
    score_every: int = 1,
) -> Results:
    """Writes results.json after each step, and the plots at the end.

    The first and the last step are always scored.
    """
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
    tested = Embeddings()
    for step in range(len(results.steps), len(groups)):
        started, report = time.monotonic(), report_for_step(step)
        checkpoint = Checkpoint(scratch / f"step-{step}.safetensors")
        new_images = benchmark.images(benchmark.train, groups[step])
        phases = learner.phases
        with PeakMemory(device) as peak:
            learned = learner.learn(new_images, inputs, report, checkpoint)
        learning_seconds = time.monotonic() - started
        if learner.phases > phases:
            tested = Embeddings()
        confusion = np.zeros((groups[step].stop,) * 2, np.int64)
        if step % score_every == 0 or step == len(groups) - 1:
            truth = benchmark.images(dataset.test, range(groups[step].stop))
            if missing := [key for key in truth if key not in tested]:
                embeddings = learner.embed(missing, inputs, "testing", report)
                tested.computed.update(zip(missing, embeddings, strict=True))
            predicted = learned.head.logits(tested.stacked(truth)).argmax(axis=1)
            np.add.at(confusion, (list(truth.values()), predicted), 1)
        cost = Cost(
            seconds=round(time.monotonic() - started, 1),
            learning_seconds=round(learning_seconds, 1),
            peak_mb=peak.mb,
            peak_gpu_mb=peak.gpu_mb,
            plan=learned.plan,
        )
        results = results.with_step(confusion, groups[: step + 1], cost)
        (out / "results.json").write_text(results.model_dump_json(indent=2), encoding="utf-8")
        _save(state, learner, results, confusion)

    plot_accuracy(results, out / "accuracy.png")
    plot_confusion(results, confusion, out / "confusion.png")
    shutil.rmtree(scratch, ignore_errors=True)
    return results


def inputs_for(learner: Learner, dataset: Dataset, cache: Path, memory_budget: int) -> Inputs:
    trunk, size = learner.backbone.trunk, learner.backbone.image_size
    trunk_id = hashlib.sha256(safetensors.torch.save(tensors_of(trunk))).hexdigest()[:32]
    fast = learner.bfloat16 and learner.device.type == "cpu"  # where the trunk's pass takes long
    folder = cache / f"{trunk_id}-{size}-{learner.backbone.width}{'-bfloat16' if fast else ''}"
    read_pixels = partial(dataset.read_pixels, size)
    return Inputs(read_pixels, trunk, learner.device, folder, memory_budget, trunk_in_bfloat16=fast)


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
    tensors = learner.tensors() | {"confusion": torch.from_numpy(confusion)}
    for kind, rows in vars(learner.embeddings).items():
        if rows:
            notes[kind] = json.dumps(list(rows))
            tensors[kind] = torch.from_numpy(np.stack([*rows.values()]))
    write_tensors(path, tensors, notes | {"phases": str(learner.phases)})


def _resume(path: Path, learner: Learner) -> tuple[Results, Array]:
    with safetensors.safe_open(path, "pt") as file:
        notes = file.metadata()
    tensors = safetensors.torch.load_file(path)
    confusion = tensors.pop("confusion").numpy()
    results = Results.model_validate_json(notes["results"])
    exemplars = {int(class_id): keys for class_id, keys in json.loads(notes["exemplars"]).items()}
    embeddings = Embeddings()
    for kind, rows in vars(embeddings).items():
        if kind in notes:
            rows.update(zip(json.loads(notes[kind]), tensors.pop(kind).numpy(), strict=True))
    learner.restore(tensors, int(notes.get("phases", len(results.steps))), exemplars)
    learner.embeddings = embeddings
    return results, confusion
