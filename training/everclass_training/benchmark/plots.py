"""A benchmark's accuracy curve and confusion matrix."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from everclass_core.cache.arrays import Array
from everclass_training.benchmark.results import Results

_MAX_NAMED_CLASSES = 100


def plot_accuracy(results: Results, path: Path) -> None:
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    scored = [step for step in results.steps if step.accuracy is not None]
    classes = [step.classes for step in scored]
    for field, label, style in (
        ("accuracy", "all classes", {"color": "black", "linewidth": 2, "marker": "o"}),
        ("old", "old classes", {"color": "#0072b2", "linestyle": "--", "marker": "s"}),
        ("new", "new classes", {"color": "#d55e00", "linestyle": ":", "marker": "^"}),
    ):
        values = np.array([getattr(step, field) for step in scored], dtype=float)
        axes.plot(classes, values, label=label)[0].set(**style)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if len(classes) <= 12:
        axes.set_xticks(classes)
    axes.set(xlabel="classes learned", ylabel="accuracy (%)")
    summary = f"average {results.average:.1f}, last {results.last:.1f}"
    axes.set_title(f"{results.recipe.name}: {summary}", parse_math=False)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=130)


def plot_confusion(results: Results, confusion: Array, path: Path) -> None:
    count = len(confusion)
    side = min(13, 5.5 + count / 12)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.subplots()
    shares = 100 * confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, interpolation="nearest")
    figure.colorbar(image, label="share of the true class (%)", shrink=0.7)
    for step in results.steps[:-1]:
        axes.axhline(step.classes - 0.5, color="grey", linewidth=0.5)
        axes.axvline(step.classes - 0.5, color="grey", linewidth=0.5)
    if count <= _MAX_NAMED_CLASSES:
        text: dict[str, Any] = {"fontsize": 9 if count <= 30 else 6, "parse_math": False}
        axes.set_xticks(range(count), results.class_order, rotation=90, **text)
        axes.set_yticks(range(count), results.class_order, **text)
    axes.set(xlabel="predicted", ylabel="true", title="The last model; lines divide the steps")
    figure.savefig(path, dpi=130)
