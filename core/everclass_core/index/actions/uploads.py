"""Taking an upload into the catalog."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from everclass_core.errors import Invalid
from everclass_core.index.actions.previews import images
from everclass_core.index.catalog.arrivals import Arrivals, Upload
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.senders import requested_use
from everclass_core.index.catalog.splits import held_out_quota, spare_test_images
from everclass_core.index.identity import Mark
from everclass_core.index.jobs import queue
from everclass_core.index.log import record
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import Transaction
from everclass_core.records.catalog import Batch, Skipped, Source, Split
from everclass_core.records.jobs import Job, JobWarning

MAX_STORED_SKIPS = 1000
_NAMES_SHOWN = 5


def add_batch(
    index: Index,
    uploads: Sequence[Upload],
    skipped: Sequence[Skipped],
    split: Split,
    actor: str,
    *,
    since: Mark | None = None,
    dry_run: bool = False,
    confirmed: bool = False,
    inspect: Callable[[Batch, list[JobWarning]], None] | None = None,
) -> Batch:
    """Index the images, their new classes, the batch and its job, in one transaction.

    `confirmed` says that an operator has vouched for each label, and wants every image learned.
    `inspect` sees the batch and its job's warnings before the commit, and may raise to refuse it.
    """

    def operation(tx: Transaction) -> Batch:
        catalog, arrivals = Catalog(tx), Arrivals(tx, uploads, since)
        all_skipped = [*skipped, *arrivals.conflicts]
        if not arrivals.sent:
            raise nothing_usable(all_skipped)
        tests = {
            digest: image_class.id
            for digest, (upload, image_class) in arrivals.sent.items()
            if upload.is_test or split == "test"
        }
        only_repeats = not arrivals.accepted and len(tests) < len(arrivals.sent)
        repeated = {arrivals.present[each] for each in arrivals.sent} if only_repeats else ()
        empty = Batch(
            id=len(tx.batches) + 1,
            job=len(tx.jobs) + 1,
            split=split,
            tested=sorted(set(tests.values())),
            repeats=sorted(repeated),
            skipped=all_skipped[:MAX_STORED_SKIPS],
        )
        held_out = {} if confirmed else _draw_held_out(catalog, arrivals, tests)
        batch = arrivals.add_to(empty, held_out)
        if confirmed:
            stored = tx.images.many(arrivals.sent).items()
            tx.images.put({k: i.but(confirmed_as=arrivals.sent[k][1].id) for k, i in stored})
        if batch.held_out_by_class and not batch.training_by_class:
            tx.raise_revision()  # no version will be made for it, so the live one is scored again
        warnings = _warnings(catalog, arrivals, tests)
        queue.add(tx, Job(id=batch.job, batch=batch.id, warnings=warnings))
        record(tx, actor, "upload", f"Batch {batch.id} ({split}), images: {batch.accepted}")
        batch = batch.but(skipped=all_skipped)
        if inspect:
            inspect(batch, warnings)
        return batch

    return index.read(operation) if dry_run else index.transact(operation)


def nothing_usable(skipped: Sequence[Skipped]) -> Invalid:
    shown = _some_of([f"{each.name}: {each.reason}" for each in skipped], "; ")
    advice = "Send a zip or tar with a folder for each class, or images with ?label=."
    refusal = Invalid("nothing_usable", f"The upload has no usable image. {shown or advice}")
    refusal.details = {"skipped": [each.model_dump() for each in skipped]}
    return refusal


def _draw_held_out(
    catalog: Catalog, arrivals: Arrivals, tests: Mapping[str, int]
) -> dict[str, Source]:
    """Draws the held-out share. Each test image of a class spares one training image."""
    spare = spare_test_images(catalog)
    spare.update(class_id for key, class_id in tests.items() if key not in arrivals.present)
    training, resent = defaultdict(list), Counter[int]()
    for digest, (_, image_class) in arrivals.sent.items():
        if digest not in tests:
            training[image_class.id].append(digest)
            # A test image that is now sent for training was a mistake, and will be withdrawn.
            resent[image_class.id] += _is_test_now(catalog, arrivals, digest)
    held_out: dict[str, Source] = dict.fromkeys(tests, "test")
    for class_id, digests in training.items():
        count = held_out_quota(len(digests)) - max(0, spare[class_id] - resent[class_id])
        # Sorting by digest draws at random, yet the same files always give the same draw.
        held_out |= dict.fromkeys(sorted(digests)[: max(0, count)], "upload")
    return held_out


def _is_test_now(catalog: Catalog, arrivals: Arrivals, digest: str) -> bool:
    return digest in arrivals.present and catalog.is_test_image(arrivals.stored[digest])


def _warnings(catalog: Catalog, arrivals: Arrivals, tests: Mapping[str, int]) -> list[JobWarning]:
    found = (
        _other_split(catalog, arrivals, tests) or _all_duplicates(arrivals),
        _no_such_class(catalog, tests),
        _trained_on(catalog, arrivals, tests),
    )
    return [each for each in found if each]


def _other_split(
    catalog: Catalog, arrivals: Arrivals, tests: Mapping[str, int]
) -> JobWarning | None:
    earlier = [
        batch
        for digest, batch in arrivals.present.items()
        if digest in arrivals.sent and (digest in tests) != _is_test_now(catalog, arrivals, digest)
    ]
    batches = _some_of([str(each) for each in sorted(set(earlier))])
    message = (
        f"{images(len(earlier))} came earlier under the other split, which holds. If that was a "
        f"mistake, withdraw batch {batches}: this batch's split then applies."
    )
    return JobWarning(code="other_split", message=message) if earlier else None


def _all_duplicates(arrivals: Arrivals) -> JobWarning | None:
    if arrivals.accepted:
        return None
    message = "Every image was already here, so nothing is learned."
    return JobWarning(code="nothing_new", message=message)


def _no_such_class(catalog: Catalog, tests: Mapping[str, int]) -> JobWarning | None:
    taught = catalog.taught_classes(batch.id for batch in catalog.batches_in_use())
    labels = [catalog.classes[each].label for each in sorted(set(tests.values()) - taught)]
    if not labels:
        return None
    message = (
        f"No class with training images is called {_some_of(list(map(repr, labels)))}, so those "
        "test images score nothing yet. Upload training images, or merge a misspelt label into "
        "its class."
    )
    return JobWarning(code="no_such_class", labels=labels, message=message)


def _trained_on(
    catalog: Catalog, arrivals: Arrivals, tests: Mapping[str, int]
) -> JobWarning | None:
    """Test images that a withdrawn batch had sent for training."""
    returning = (tests.keys() & arrivals.stored.keys()) - arrivals.present.keys()
    if not returning or (live := catalog.state.live_version()) is None:
        return None
    learned, base = set[int](), catalog.state.bases[live.base]
    while base.parent is not None:  # a base no longer lists what was withdrawn before its phase
        learned.update(base.absorbed)
        base = catalog.state.bases[base.parent]
    count = sum(
        any(not requested_use(image, each).held_out for each in learned & {*image.class_by_batch})
        for image in map(arrivals.stored.__getitem__, returning)
    )
    message = (
        f"A phase has trained on {images(count)} of this batch: scores flatter until a rebuild."
    )
    return JobWarning(code="trained_on", message=message) if count else None


def _some_of(names: list[str], separator: str = ", ") -> str:
    rest = [f"and {len(names) - _NAMES_SHOWN} more"] if len(names) > _NAMES_SHOWN else []
    return separator.join(names[:_NAMES_SHOWN] + rest)
