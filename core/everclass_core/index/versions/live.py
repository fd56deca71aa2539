"""Making a version live. Renamed, merged and removed classes need no new head, only new rows."""

from collections.abc import Callable

from everclass_core.errors import Conflict
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.transactions.schema import Transaction
from everclass_core.records.record import utc_now
from everclass_core.records.scores import Evaluation
from everclass_core.records.versions import Origin, Version, VersionClass


def remap(version: Version, catalog: Catalog) -> Version:
    """Gives `version` today's classes and batches. A class goes with its last training image."""
    covers = catalog.remaining(version.covers)
    taught = catalog.taught_classes(covers)
    return remap_classes(version, catalog, taught.__contains__).but(covers=covers)


def remap_classes(version: Version, catalog: Catalog, stays: Callable[[int], bool]) -> Version:
    """Applies today's renames, merges and removals, and drops the classes that do not stay."""
    catalog.classes.all()  # one read, in place of one for each class
    steps = {each.id: each.step for each in version.classes}
    classes: dict[int, VersionClass] = {}
    for each in version.classes:
        if (heir := catalog.successor(each.id)) is not None and stays(heir):
            label, step = catalog.classes[heir].label, steps.get(heir, each.step)
            classes.setdefault(heir, VersionClass(id=heir, label=label, step=step))
    heirs = map(catalog.successor, version.rows)
    rows = [heir if heir in classes else None for heir in heirs]
    return version.but(classes=list(classes.values()), rows=rows)


def carry_over(evaluation: Evaluation, version: Version, remapped: Version) -> Evaluation:
    """The head rests on what it did. The scores hold only if nothing but labels has changed."""
    if (remapped.rows, remapped.covers) == (version.rows, version.covers):
        return evaluation
    kept = {"baseline", "revision", "fitted_to", "provisional"}
    return Evaluation(**evaluation.model_dump(include=kept))


def store_version(tx: Transaction, version: Version, evaluation: Evaluation) -> Version:
    numbered = version.but(id=len(tx.versions) + 1)
    tx.versions.put({numbered.id: numbered})
    tx.evaluations.put({numbered.id: evaluation})
    return numbered


def make_live(tx: Transaction, version: Version, *, promoted: bool = False) -> Version:
    """Make `version` live if it fits the catalog, else a remapped copy of it.

    It is for an operator's action, which must be the next to be logged.
    """
    live = remap(version, Catalog(tx))
    if len(live.classes) < 2:
        raise too_few_classes()
    if live != version:
        evaluation = carry_over(tx.evaluations[version.id], version, live)
        origin = Origin(action=len(tx.log) + 1, promoted=version.id if promoted else None)
        copy = live.but(kind="quick", origin=origin, rejected=None, created_at=utc_now())
        live = store_version(tx, copy, evaluation)
    if tx.current.get() != live.id:
        tx.current.set(live.id)
    return live


def too_few_classes() -> Conflict:
    return Conflict(
        "too_few_classes",
        "That would leave the model with fewer than two classes: upload another class first.",
    )
