"""Going live before every stored image is embedded under a new top, and making up for it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self

from everclass_core.index.catalog.splits import HeldOut
from everclass_core.records.versions import Base
from everclass_training.recipes.recipe import Increment
from everclass_training.worker.publishing.predictor import Predictor
from everclass_training.worker.publishing.selection import ScoringSet


@dataclass(frozen=True)
class Postponed:
    """Held-out images that a candidate is neither scored nor judged on."""

    digests: frozenset[str] = frozenset()

    @classmethod
    def choose(
        cls,
        predictor: Predictor,
        base: Base,
        scoring: ScoringSet,
        gate_images: Mapping[str, HeldOut],
        changed_classes: Collection[int] = (),
    ) -> Self:
        """Leaves for later all but the changed classes' and a sample of the others, beside those
        already embedded.

        A promise of precision waits for every image, since fewer might not show it.
        """
        limit = Increment.model_validate(base.recipe.get("increment", {})).embed
        if limit == "all" or base.phases < 2 or scoring.precision is not None:
            return cls()
        images = {**gate_images, **scoring.images}
        others = (key for key, each in images.items() if each.class_id not in changed_classes)
        # Digests are hashes, so the first are a fair sample, and the same for every version.
        return cls(frozenset(sorted(predictor.not_computed(base, others))[limit:]))

    def without(self, images: Mapping[str, HeldOut]) -> dict[str, HeldOut]:
        return {key: image for key, image in images.items() if key not in self.digests}

    def scoring(self, scoring: ScoringSet) -> ScoringSet:
        return replace(scoring, images=self.without(scoring.images))
