"""How much training a step is worth, and which exemplars it replays. It imports no torch."""

import numpy as np

from everclass_core.inference.head import Floats, Indices, LinearHead, unit
from everclass_core.records.jobs import PhasePlan
from everclass_training.learning.heads.discriminant import Discriminant, folds
from everclass_training.learning.heads.few_photos import TOO_FEW_TO_TRAIN
from everclass_training.learning.phases.training_set import TrainingSet
from everclass_training.recipes.recipe import Recipe

_MIN_IMAGES_TO_SKIP = 10  # fewer, all right, say too little
_HARD = 0.05  # the share of mistakes from which a phase is long

_REPLAYED_FOR_A_NEW_IMAGE, _MIN_REPLAYED = 4, 64
_RIVALS_SHARE = 0.6  # of the replay; the rest is drawn from all classes, to hold them in place
_REPLAYED_OF_A_RIVAL = 10


class Plan(PhasePlan):
    replay: tuple[str, ...] = ()  # keys of exemplars

    def applied_to(self, recipe: Recipe) -> Recipe:
        if self.phase != "long":
            return recipe
        schedule, spec = recipe.schedule, recipe.increment
        longer = {
            "later_epochs": schedule.later_epochs * spec.long_epochs_factor,
            "later_lr_factor": schedule.later_lr_factor * spec.long_lr_factor,
        }
        return recipe.model_copy(update={"schedule": schedule.model_copy(update=longer)})


def is_planned(recipe: Recipe, phases: int, images: TrainingSet) -> bool:
    """Whether a phase is planned. If not, it replays every exemplar for the recipe's epochs."""
    asked = recipe.increment.adaptive or recipe.increment.replay != "all"
    joint = recipe.exemplars.per_class == "all" and recipe.exemplars.total is None
    has_exemplars = len(np.unique(images.targets)) == len(images.classes)
    return asked and phases > 0 and has_exemplars and not joint


def plan_phase(recipe: Recipe, phases: int, images: TrainingSet, embeddings: Floats) -> Plan:
    """Plans a phase from the `embeddings` of `images` under the present top."""
    points = unit(embeddings)
    chosen = _choose_length(recipe, images, points)
    if chosen.phase == "none":
        return Plan(**dict(chosen))
    random = np.random.default_rng([recipe.seed, phases])
    replayed = _choose_replay(recipe, images, points, random)
    return Plan(**dict(chosen), replay=tuple(images.keys[index] for index in replayed))


def quick_head(recipe: Recipe, points: Floats, targets: Indices, classes: int) -> LinearHead:
    spec = recipe.head
    return Discriminant.fit_fairly(
        unit(points), targets, classes, spec.shrinkage, spec.scale
    ).head()


def _choose_length(recipe: Recipe, images: TrainingSet, points: Floats) -> PhasePlan:
    may_skip = recipe.head.start == "discriminant"  # any other head is made by training
    if not recipe.schedule.later_epochs and may_skip:
        return PhasePlan(phase="none", reason="No phase: the recipe trains only the first.")
    if not recipe.increment.adaptive:
        return PhasePlan(phase="short", reason="A short phase: the recipe always runs one.")
    if may_skip and np.bincount(images.targets)[images.changed].max() <= TOO_FEW_TO_TRAIN:
        reason = f"No phase: training needs more than {TOO_FEW_TO_TRAIN} photos of a class."
        return PhasePlan(phase="none", reason=reason)
    wrong, tried = _cross_validate(recipe, images, points)
    evidence = f"the quick head gets {wrong} of {tried} new images wrong in cross-validation"
    if wrong > max(1, _HARD * tried):
        return PhasePlan(phase="long", reason=f"A long phase: {evidence}.")
    if wrong or not may_skip:
        return PhasePlan(phase="short", reason=f"A short phase: {evidence}.")
    if tried < _MIN_IMAGES_TO_SKIP:
        return PhasePlan(phase="short", reason="A short phase: too few images show what is needed.")
    reason = f"No phase: the quick head gets all {tried} new images right in cross-validation."
    return PhasePlan(phase="none", reason=reason)


def _cross_validate(recipe: Recipe, images: TrainingSet, points: Floats) -> tuple[int, int]:
    """Mistakes and trials."""
    targets, wrong, trials = images.targets, 0, 0
    for kept, tried in folds(targets, images.new):
        head = quick_head(recipe, points[kept], targets[kept], len(images.classes))
        wrong += int((head.logits(points[tried]).argmax(axis=1) != targets[tried]).sum())
        trials += len(tried)
    return wrong, trials


def _choose_replay(
    recipe: Recipe, images: TrainingSet, points: Floats, random: np.random.Generator
) -> Indices:
    count, limit = images.exemplar_count, recipe.increment.replay
    if limit == "all":
        return np.arange(count)
    budget = min(limit, max(_MIN_REPLAYED, _REPLAYED_FOR_A_NEW_IMAGE * len(images.new)))
    shuffled = random.permutation(count)
    targets, of_rivals = images.targets[shuffled], list[int]()
    for rival in _rivals(recipe, images, points):
        if len(of_rivals) >= _RIVALS_SHARE * budget:
            break
        of_rivals += shuffled[targets == rival][:_REPLAYED_OF_A_RIVAL].tolist()
    return np.sort(np.array([*dict.fromkeys([*of_rivals, *shuffled.tolist()])][:budget], np.intp))


def _rivals(recipe: Recipe, images: TrainingSet, points: Floats) -> Indices:
    """Ranks all classes, from the one that some class's new images are most easily taken for."""
    head = quick_head(recipe, points, images.targets, len(images.classes))
    targets = images.targets[images.new]
    closeness = np.full(len(images.classes), -np.inf)
    for target in images.changed:
        logits = head.logits(points[images.new[targets == target]])
        margins = logits - logits[:, target, None]
        closeness = np.maximum(closeness, margins.mean(axis=0))
    return np.argsort(-closeness, kind="stable")
