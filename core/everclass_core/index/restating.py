"""A version under today's catalog: renamed, merged and removed classes need no new head."""

from everclass_core.errors import Conflict
from everclass_core.index.catalog import Catalog
from everclass_core.index.store import Index, Write
from everclass_core.records import Evaluation, Version, VersionClass, now


def restate(version: Version, catalog: Catalog) -> Version:
    """A class goes once it has no training image left in the batches that are still covered."""
    covers = catalog.in_use(version.covers)
    known = catalog.training_counts(covers)
    steps = {each.id: each.step for each in version.classes}
    classes: dict[int, VersionClass] = {}
    for each in version.classes:
        if (heir := catalog.successor(each.id)) is not None and heir in known:
            label, step = catalog.classes[heir].label, steps.get(heir, each.step)
            classes.setdefault(heir, VersionClass(id=heir, label=label, step=step))
    heirs = map(catalog.successor, version.rows)
    rows = [heir if heir in classes else None for heir in heirs]
    return version.but(covers=covers, classes=list(classes.values()), rows=rows)


def make_live(index: Index, write: Write, catalog: Catalog, version: Version) -> Version:
    """For operators: `version` itself if it fits the catalog, else a restated copy.

    Where it was fitted to images that are no longer in use, a worker is asked for a new head.
    """
    restated = restate(version, catalog)
    if len(restated.classes) < 2:
        raise too_few_classes()
    kept = {each.id for each in restated.classes}
    left_out = catalog.training_counts(set(version.covers) - set(restated.covers))
    if kept & left_out.keys() or catalog.training_counts(restated.covers).keys() - kept:
        write.set(index.refit_key, 1)
    if restated != version:
        restated = restated.but(
            id=len(index.versions) + 1, kind="quick", rejected=None, created_at=now()
        )
        index.versions.put(write, {restated.id: restated})
        # A worker scores it within seconds. Until then, only a rename may keep the old figures.
        renamed_only = (restated.rows, restated.covers) == (version.rows, version.covers)
        evaluation = index.evaluations[version.id]
        evaluation = evaluation if renamed_only else Evaluation(baseline=evaluation.baseline)
        index.evaluations.put(write, {restated.id: evaluation})
    write.set(index.current_key, restated.id)
    return restated


def too_few_classes() -> Conflict:
    return Conflict(
        "too_few_classes",
        "That would leave the model with fewer than two classes: upload another class first.",
    )
