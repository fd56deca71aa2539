"""A protocol: which classes arrive in which step, and the recipe's schedule for that."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from everclass_core.errors import Invalid
from everclass_training.recipes.recipe import Recipe

_ORDER_SEED = 1993  # iCaRL's, which both papers keep


def class_order(names: Collection[str], order_file: Path | None, count: int | None) -> list[str]:
    if order_file is None:
        ordered = sorted(names)
        order = [ordered[at] for at in np.random.RandomState(_ORDER_SEED).permutation(len(ordered))]
    else:
        lines = order_file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        order = [line.strip() for line in lines if line.strip()]
        seen = set()
        for name in order:
            if name not in names or name in seen:
                fault = "twice" if name in seen else "but the data has no such class"
                raise Invalid("bad_order", f"Fix {order_file}: it names {name!r} {fault}.")
            seen.add(name)
    if count is not None and count > len(order):
        raise Invalid("bad_protocol", f"Lower --classes: there are only {len(order)}.")
    return order[:count]


def class_groups(classes: int, base: int, increment: int) -> list[range]:
    """Positions in the class order, step by step. The last step may be short."""
    if not 2 <= base <= classes:
        raise Invalid("bad_protocol", f"Set --base between 2 and the number of classes, {classes}.")
    later = (range(at, min(at + increment, classes)) for at in range(base, classes, increment))
    return [range(base), *later]


def draw_shots(
    photos: Sequence[str], shots: int, random: np.random.Generator, *, burst: bool = False
) -> list[str]:
    """Draws some of a class's photos: any, or for a burst those that follow one another."""
    if burst:
        start = int(random.integers(max(0, len(photos) - shots) + 1))
        return list(photos[start : start + shots])
    return [photos[at] for at in sorted(random.permutation(len(photos))[:shots])]


def fit_recipe(recipe: Recipe, groups: list[range], epochs: int | None, seed: int | None) -> Recipe:
    """The recipe as it runs on this protocol. A phase that it skips stays skipped."""
    schedule = recipe.schedule
    first, later = schedule.first_epochs, schedule.later_epochs
    if schedule.later_epochs_after_small_start and len(groups[0]) < groups[-1].stop // 2:
        later = schedule.later_epochs_after_small_start
    if schedule.epochs_for_steps_of_two and len(groups) > 1 and len(groups[1]) == 2:
        first = later = schedule.epochs_for_steps_of_two
    if epochs is not None:
        first = later = epochs
    fitted = {
        "first_epochs": first if schedule.first_epochs else 0,
        "later_epochs": later if schedule.later_epochs else 0,
    }
    return recipe.model_copy(
        update={
            "schedule": schedule.model_copy(update=fitted),
            "seed": recipe.seed if seed is None else seed,
        }
    )
