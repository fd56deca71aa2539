"""Stored images whose label is in doubt. A worker ranks them; here that meets the catalog."""

from collections.abc import Iterable, Iterator, Mapping

from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.jobs import events, queue
from everclass_core.index.log import record
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State, Transaction
from everclass_core.records.catalog import StoredImage
from everclass_core.records.jobs import JobWarning
from everclass_core.records.review import Suspect, Suspicion


def ranking_basis(state: State) -> tuple[int, int, int]:
    """A ranking is up to date while this stays the same."""
    return state.revision(), state.current.get() or 0, len(state.batches)


def still_suspect(state: State, suspicions: list[Suspicion]) -> Iterator[Suspect]:
    """Yields the suspects that were not relabelled, deleted or confirmed since their ranking."""
    catalog, images = Catalog(state), state.images.many(each.id for each in suspicions)
    for each in suspicions:
        image, suggested = images.get(each.id), catalog.successor(each.suggested_class_id)
        if image is None or (batch := catalog.batch_of(image)) is None or suggested is None:
            continue
        class_id = image.class_by_batch[batch]
        unchanged = class_id == catalog.successor(each.class_id)
        if unchanged and class_id != suggested and not is_confirmed(catalog, image):
            yield Suspect(
                **dict(each.but(class_id=class_id, suggested_class_id=suggested)),
                name=image.name,
                label=state.classes[class_id].label,
                suggested=state.classes[suggested].label,
                batch=batch,
            )


def is_confirmed(catalog: Catalog, image: StoredImage) -> bool:
    vouched = catalog.successor(image.confirmed_as)
    return vouched is not None and vouched == catalog.class_in_use(image)


def confirm(index: Index, digests: Iterable[str], actor: str) -> None:
    """Marks the images' labels as right, until they get another."""
    wanted = list(digests)

    def operation(tx: Transaction) -> None:
        catalog = Catalog(tx)
        images = {digest: catalog.stored_image(digest) for digest in wanted}
        tx.images.put({k: i.but(confirmed_as=catalog.class_in_use(i)) for k, i in images.items()})
        record(tx, actor, "confirm", ", ".join(digest[:12] for digest in images))

    index.transact(operation)


def note_audit(index: Index, warnings: Mapping[int, JobWarning | None]) -> None:
    """Gives each checked batch's job its warning about the labels, or none."""

    def operation(tx: Transaction) -> None:
        jobs = {batch.job: warnings[batch.id] for batch in tx.batches.many(warnings).values()}
        for job in tx.jobs.many(jobs).values():
            if jobs[job.id] or any(each.code == "many_suspects" for each in job.warnings):
                queue.apply(tx, job.id, events.Audited(jobs[job.id]))

    index.transact(operation)
