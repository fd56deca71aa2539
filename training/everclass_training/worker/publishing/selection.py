"""Everything that a candidate needs from the index, read at one moment."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.samples import Exemplars, samples_of
from everclass_core.index.catalog.splits import (
    HeldOut,
    for_scores,
    held_out_images,
    training_images,
)
from everclass_core.index.transactions.schema import State
from everclass_core.index.versions.freshness import images_changed
from everclass_core.index.versions.live import remap, too_few_classes
from everclass_core.records.versions import Base, Version, VersionClass
from everclass_training.learning.heads.discriminant import Sample


@dataclass(frozen=True)
class Model:
    base: Base
    version: Version
    sample: Sample | None = field(default=None, compare=False)  # if it has just been fitted


@dataclass(frozen=True)
class FittingSet:
    """What a head is made from."""

    base: Base
    exemplars: Exemplars  # the base's own
    covers: list[int]
    classes: list[VersionClass]
    images: dict[str, int]  # the class of each image that stands for one
    own_rows: list[int | None] | None  # if the base's own head still fits: the class of each row


@dataclass(frozen=True)
class ScoringSet:
    """What a version is scored on."""

    revision: int
    images: dict[str, HeldOut]
    baseline: Model | None  # what forgetting is measured from
    precision: float | None  # what its accepted answers are to reach
    confidence: float | None  # or a plain floor for them


@dataclass(frozen=True)
class NewClasses:
    """What look-alikes are sought in."""

    live: Version
    members: dict[tuple[int, int], list[str]]  # by batch and class, for those that `live` lacks
    known_images: dict[str, int]  # those of the fitting set that `live` covers too


def select_for_fitting(
    catalog: Catalog, base: Base, exemplars: Exemplars, covers: list[int]
) -> FittingSet:
    state = catalog.state
    catalog.classes.all()  # one read, in place of one for each class
    samples = samples_of(catalog, base, exemplars, covers)
    images = samples.for_head(catalog)
    classes = _classes(state, images.values())
    own_rows = None
    if not (samples.edited or samples.unabsorbed) and own_head_fits(state, base):
        heirs = map(catalog.successor, base.classes)
        own_rows = [heir if heir in samples.exemplars else None for heir in heirs]
    return FittingSet(base, exemplars, covers, classes, images, own_rows)


def own_head_fits(state: State, base: Base) -> bool:
    """A phase fits its head to all of its images, and not only to those it keeps as exemplars."""
    catalog, batches = Catalog(state), state.batches.many(base.fitted_to).values()
    classes = catalog.taught_classes(catalog.remaining(base.absorbed))
    return base.head is not None and not images_changed(batches, base.revision, classes)


def select_for_scoring(
    catalog: Catalog, covers: list[int], classes: list[VersionClass]
) -> ScoringSet:
    state = catalog.state
    images = for_scores(held_out_images(catalog, covers, [each.id for each in classes]))
    has_old_classes = len({each.step for each in classes}) > 1
    baseline = _baseline(state) if has_old_classes else None
    wanted = state.precision.get(), state.confidence.get()
    return ScoringSet(state.revision(), images, baseline, *wanted)


def select_for_gate(catalog: Catalog, live: Version) -> dict[str, HeldOut]:
    """Every image held out for the live version, of either source, so that more test images never
    weaken the gate. The new batches' own are left out: their labels are what is in doubt."""
    return held_out_images(catalog, live.covers, [each.id for each in live.classes])


def select_known_images(state: State, live: Version, fitting: FittingSet) -> dict[str, int]:
    """The images of the fitting set that `live` covers too."""
    added = training_images(Catalog(state), set(fitting.covers) - set(live.covers), live.covers)
    return {key: each for key, each in fitting.images.items() if key not in added}


def select_new_classes(
    state: State, live: Version, known_images: dict[str, int], batches: Iterable[int]
) -> NewClasses:
    catalog, known = Catalog(state), {each.id for each in live.classes}
    members: dict[tuple[int, int], list[str]] = defaultdict(list)
    for batch in catalog.in_use(batches):
        for digest, class_id in training_images(catalog, [batch]).items():
            if class_id not in known:
                members[batch, class_id].append(digest)
    return NewClasses(live, members, known_images)


def _classes(state: State, class_ids: Iterable[int]) -> list[VersionClass]:
    live = state.live_version()
    steps = {each.id: each.step for each in live.classes} if live else {}
    next_step = max(steps.values(), default=0) + 1
    classes = [
        VersionClass(id=each, label=state.classes[each].label, step=steps.get(each, next_step))
        for each in sorted(set(class_ids))
    ]
    if len(classes) < 2:
        raise too_few_classes()
    return classes


def _baseline(state: State) -> Model | None:
    """The last live version that knew only the first step."""
    if (live := state.live_version()) is None:
        return None
    knows_one_step = len(live.new_class_ids) == len(live.classes)
    number = live.id if knows_one_step else state.evaluations[live.id].baseline
    if number is None or number in state.retired.all():
        return None
    version = remap(state.versions[number], Catalog(state))
    return Model(state.bases[version.base], version)
