"""What the phase lane does from stored embeddings alone: plan a phase, or do without one."""

from functools import cached_property

from everclass_core.inference.head import Floats
from everclass_core.process.machine import gpu_present
from everclass_core.records.versions import UNNUMBERED
from everclass_core.settings import Settings
from everclass_training.learning.phases.planning import Plan, is_planned, plan_phase, quick_head
from everclass_training.learning.phases.training_set import TrainingSet
from everclass_training.recipes.recipe import Recipe
from everclass_training.recipes.tables import recipe_for_phase
from everclass_training.worker.child.messages import PhaseRequest, PhaseResult
from everclass_training.worker.publishing.predictor import Predictor


class Planner:
    def __init__(self, settings: Settings, predictor: Predictor, request: PhaseRequest) -> None:
        self._settings = settings
        self._predictor = predictor
        self._request = request
        self._parent = request.parent
        self._images = TrainingSet.of(request.exemplars, request.images)

    def plan(self) -> Plan | None:
        """Plans the phase; None if the recipe leaves nothing to choose."""
        phases = self._parent.phases
        if "increment" in self._request.recipe and is_planned(self._recipe, phases, self._images):
            return plan_phase(self._recipe, phases, self._images, self._points)
        return None

    def absorb(self) -> PhaseResult:
        """A base with the parent's top, new exemplars, and a head that knows all the new images."""
        parent, images, recipe = self._parent, self._images, self._recipe
        head = quick_head(recipe, self._points, images.targets, len(images.classes))
        base = parent.but(
            id=UNNUMBERED,
            parent=parent.id,
            recipe=recipe.model_dump(),
            tables=self._request.recipe,
            head=self._predictor.blobs.put(head.to_bytes()),
            classes=images.classes,
            trained_classes=parent.trained_classes or parent.classes,
            absorbed=self._request.absorbed,
        )
        exemplars = images.named(images.choose_exemplars(self._points, recipe.exemplars))
        return PhaseResult(base=base, exemplars=exemplars, embeddings=None, device="cpu")

    @cached_property
    def _recipe(self) -> Recipe:
        cuda = self._settings.device != "cpu" and gpu_present()
        return recipe_for_phase(self._request.recipe, self._parent, cuda=cuda)

    @cached_property
    def _points(self) -> Floats:
        return self._predictor.points(self._parent, self._images.keys, "planning")
