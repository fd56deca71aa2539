"""Which versions still derive from an erased image."""

from dataclasses import dataclass

from everclass_core.index.stores.erasures import Erasure, Erasures
from everclass_core.index.transactions.schema import State
from everclass_core.index.versions.retention import kept_versions
from everclass_core.records.versions import Base


@dataclass(frozen=True)
class Influence:
    """The versions that derive from an image.

    It errs toward naming one: no record says which images a head or a phase has read.
    """

    trained: list[int]  # a phase of their base, or of one before it, had the image's batch
    fitted: list[int]  # their head is older than the erasure, and covers that batch


def influence_of(state: State, digest: str | None = None) -> Influence:
    """That of one erased image, or of them all."""
    erasures = [each for each in Erasures(state).records.all() if digest in (None, each.image)]
    if not erasures:
        return Influence([], [])
    bases, versions = {base.id: base for base in state.bases.all()}, kept_versions(state)
    evaluations = state.evaluations.many(each.id for each in versions)

    def had_it(revision: int, batches: list[int]) -> bool:
        return any(revision < each.revision and _among(each, batches) for each in erasures)

    def learned_it(base: Base) -> bool:
        while base.parent is not None:
            if had_it(base.revision, base.absorbed):
                return True
            base = bases[base.parent]
        return False

    return Influence(
        trained=[each.id for each in versions if learned_it(bases[each.base])],
        fitted=[each.id for each in versions if had_it(evaluations[each.id].revision, each.covers)],
    )


def _among(erasure: Erasure, batches: list[int]) -> bool:
    return erasure.taught_in is None or not set(erasure.taught_in).isdisjoint(batches)
