"""What is out of date. Nothing is flagged: it follows from comparing revisions.

The catalog's revision rises with every change that could alter a head or a score, and a batch
records the revision at which its training images last changed. A version's evaluation records the
revision and the batches that its head and its scores rest on.
"""

from collections.abc import Collection, Mapping
from typing import Literal

from everclass_core.index.transactions.schema import State
from everclass_core.records.catalog import Batch
from everclass_core.records.scores import Evaluation
from everclass_core.records.versions import Version

Work = Literal["refit", "score"]
"""A refit scores too."""


def work_needed(
    version: Version, evaluation: Evaluation, revision: int, batches: Mapping[int, Batch]
) -> Work | None:
    """What brings `version` up to a catalog that has this revision and these batches."""
    if evaluation.revision == revision:
        return None
    if evaluation.fitted_to is None:  # stored without it, so only fitting again can tell
        return "refit"
    classes = {each.id for each in version.classes}
    lacks_a_class = any(batches[each].training_by_class.keys() - classes for each in version.covers)
    fitted_to = [batches[each] for each in evaluation.fitted_to]
    stale = lacks_a_class or images_changed(fitted_to, evaluation.revision, classes)
    return "refit" if stale else "score"


def images_changed(fitted_to: Collection[Batch], revision: int, classes: Collection[int]) -> bool:
    """Whether a head fitted at `revision` has since lost images of `classes`, or had any edited."""
    return any(
        batch.edited_at > revision
        or (batch.state == "aside" and not batch.training_by_class.keys().isdisjoint(classes))
        for batch in fitted_to
    )


def pending_work(state: State) -> Work | None:
    """The work that would bring the live version up to date."""
    if not is_behind(state) or (live := state.live_version()) is None:
        return None
    batches = {batch.id: batch for batch in state.batches.all()}
    return work_needed(live, state.evaluations[live.id], state.revision(), batches)


def is_behind(state: State) -> bool:
    """Whether `pending_work` would name any; cheap enough to poll."""
    current = state.current.get()
    return current is not None and state.evaluations[current].revision != state.revision()


def is_provisional(state: State) -> bool:
    """Whether the live version went ahead of some images' embeddings, which idle workers owe."""
    current = state.current.get()
    return current is not None and state.evaluations[current].provisional
