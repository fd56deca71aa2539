"""The index's part of an erasure: the image leaves the catalog, and its name every record."""

import re
from contextlib import suppress
from typing import Any

from everclass_core.api.answers import Effect
from everclass_core.errors import Conflict
from everclass_core.index.actions import trials
from everclass_core.index.actions.effects import conclude, describe_effect
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.samples import samples_of
from everclass_core.index.catalog.senders import requested_use
from everclass_core.index.catalog.writes import put_images
from everclass_core.index.jobs import queue
from everclass_core.index.log import record
from everclass_core.index.stores.erasures import ERASED, Erasure, Erasures
from everclass_core.index.transactions.schema import State, Transaction
from everclass_core.index.transactions.tables import Row
from everclass_core.index.upgrades import logged_name, repeats
from everclass_core.records.catalog import Skipped, StoredImage
from everclass_core.records.jobs import Lane

_PROSE = ("message", "reason", "error")


def forget_image(tx: Transaction, digest: str, actor: str) -> tuple[Erasure, Effect]:
    """The image need not be in the catalog. Its id stays, since exemplar lists refer to it."""
    erasures, image, before = Erasures(tx), tx.images.find(digest), tx.current.get()
    leases = [token for lane in Lane if (token := tx.lease(lane).get())]
    if image is not None:
        if _phase_trains_on(tx, digest, image):
            queue.interrupt(tx, Lane.PHASE)
        _remove_names(tx, digest, image)
        blank = StoredImage(name="", size=0, held_out=None, class_by_batch={})
        put_images(tx, {digest: blank}, {digest: image})
    erasure = Erasure(
        id=len(erasures) + 1,
        image=digest,
        revision=tx.raise_revision() if image and image.name else tx.revision(),
        taught_in=_taught_in(image),
        leases=leases,
    )
    erasures.records.put({erasure.id: erasure})
    erasures.unfinished.add([erasure.id])
    trials.settle(tx)  # now, so that its version can be retired with the others
    # An erasure is never refused, not even where it leaves the live version only one class.
    with suppress(Conflict):
        return erasure, conclude(tx, actor, "erase", f"Image {digest[:12]}", before)
    record(tx, actor, "erase", f"Image {digest[:12]}")
    return erasure, describe_effect(tx, before)


def _taught_in(image: StoredImage | None) -> list[int] | None:
    if image is None or not image.name:  # never in the catalog, or erased before
        return []
    if image.class_by_batch:
        return [each for each in image.class_by_batch if not requested_use(image, each).held_out]
    return [] if image.held_out and all(image.held_out_by_batch.values()) else None


def _phase_trains_on(state: State, digest: str, image: StoredImage) -> bool:
    """Whether the running phase reads the image. Others go on, or erasures would let none end."""
    jobs = [job for job in queue.open_jobs(state) if (job.state, job.awaits) == ("running", "full")]
    base, batches = state.working_base(state.live_version()), _taught_in(image)
    if not jobs or base is None or batches == []:
        return False
    if batches is None or any(job.rebuild or job.batch in batches for job in jobs):
        return True
    catalog = Catalog(state)
    absorbed = catalog.remaining(catalog.absorbed_by(base))
    replayed = samples_of(catalog, base, state.exemplars(base), absorbed).exemplars
    return any(digest in keys for keys in replayed.values())


def _remove_names(tx: Transaction, digest: str, image: StoredImage) -> None:
    names, labels = {image.name}, _labels_of(tx, image)
    # The log also knows the names under which it was deleted, before it was uploaded again.
    for entry in tx.log.all():
        if name := logged_name(entry, digest):
            detail = ERASED + entry.detail.removeprefix(name)
            tx.log.put({entry.id: entry.but(detail=detail, name=None, image=digest)})
            names.add(name)
            labels = None
    if not (names := names - {"", ERASED}):
        return
    mention = re.compile("|".join(map(_mention, sorted(names, key=len, reverse=True))))
    for batch in tx.batches.all():
        skipped = [
            each.but(name=ERASED)
            if repeats(each, digest, labels) or _is_named(each, names)
            else each
            for each in batch.skipped
        ]
        if (cleaned := _without(mention, batch.but(skipped=skipped))) != batch:
            tx.batches.put({batch.id: cleaned})
    for job in tx.jobs.all():
        if (cleaned_job := _without(mention, job)) != job:
            tx.jobs.put({job.id: cleaned_job})


def _labels_of(state: State, image: StoredImage) -> set[str] | None:
    """Every label that an image has had, or None if that is not known."""
    classes = Catalog(state).classes.many(image.class_by_batch.values()).values()
    return {label for each in classes for label in (each.label, *each.aliases)} or None


def _is_named(skipped: Skipped, names: set[str]) -> bool:
    if skipped.image:  # another image under the same name
        return False
    own = f"/{skipped.name}"
    return any(own.endswith(f"/{name}") or f"/{name}".endswith(own) for name in names)


def _mention(name: str) -> str:
    """A name such as `image` is also a word, so it counts only where a warning names a file."""
    before = r"(?<![\w./-])" if "." in name or "/" in name else "(?<=copy of )"
    return rf"{before}{re.escape(name)}(?![\w/-]|\.\w)"


def _without(mention: re.Pattern[str], row: Row) -> Row:
    def clean(value: Any, field: object = None) -> Any:
        if isinstance(value, dict):
            return {key: clean(each, key) for key, each in value.items()}
        if isinstance(value, list):
            return [clean(each) for each in value]
        return mention.sub(ERASED, value) if field in _PROSE and isinstance(value, str) else value

    return row.model_validate(clean(row.model_dump()))
