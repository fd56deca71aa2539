"""Which versions and images are kept, and so which blobs are needed."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from everclass_core.errors import Conflict
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.senders import training_class
from everclass_core.index.catalog.writes import put_images
from everclass_core.index.jobs.queue import open_jobs, unfinished_jobs
from everclass_core.index.log import WORKER, record
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State, Transaction
from everclass_core.index.versions.history import rollback_target
from everclass_core.records.versions import Base, Version


def kept_versions(state: State) -> list[Version]:
    retired = set(state.retired.all())
    numbers = (each for each in range(1, len(state.versions) + 1) if each not in retired)
    return list(state.versions.many(numbers).values())


def kept_bases(state: State) -> list[Base]:
    """Starts too, so that a rebuild downloads nothing."""
    used = {version.base for version in kept_versions(state)}
    return [base for base in state.bases.all() if base.id in used or not base.phases]


def versions_of_jobs(state: State) -> set[int]:
    stages = (stage for job in unfinished_jobs(state) for stage in (job.quick, job.full))
    return {stage.version for stage in stages if stage and stage.version}


def retire(tx: Transaction, versions: Iterable[int], actor: str, why: str = "") -> list[int]:
    """Returns those that were not live, on trial or retired already."""
    trial = tx.running_trial()
    spared = {tx.current.get(), trial and trial.version, *tx.retired.all()}
    if numbers := sorted(set(versions) - spared):
        tx.retired.add(numbers)
        record(tx, actor, "retire", f"Versions {', '.join(map(str, numbers))}{why}")
    return numbers


def retire_versions(
    index: Index, keep: int, max_bytes: int, size_of: Callable[[str], int]
) -> set[str]:
    """Retires all but the live one, those that a rollback, a job, a trial or a score needs, and
    the newest that fit both limits. Returns the blobs that this frees.

    Versions that an earlier release kept take no room, so that an upgrade retires none.
    """

    def operation(tx: Transaction) -> set[str]:
        needed: set[int | None] = {*versions_of_jobs(tx)}
        if trial := tx.running_trial():
            needed.add(trial.version)
        if live := tx.live_version():
            needed |= {live.id, tx.evaluations[live.id].baseline}
            with suppress(Conflict):
                needed.add(rollback_target(tx).id)
        versions, before = kept_versions(tx), model_blobs(tx)
        counted = model_blobs(tx, [each for each in versions if each.id in needed])
        room, inherited = max_bytes, tx.inherited_versions.get() or 0
        needed.update(each.id for each in versions[-keep:] if each.id <= inherited)
        for version in reversed(versions[-keep:]):
            own = blobs_of_version(tx, version) - counted
            counted |= own
            if (room := room - sum(sizes.get(each, 0) for each in own)) < 0:
                break
            needed.add(version.id)
        retire(tx, (each.id for each in versions if each.id not in needed), WORKER)
        return before - model_blobs(tx)

    # Before the transaction, which must not wait for the blob store.
    sizes = {each: size_of(each) for each in model_blobs(index)}
    return index.transact(operation)


def replace_breakdown(index: Index, former: str, new: str) -> None:
    def operation(tx: Transaction) -> None:
        kept = tx.evaluations.many(each.id for each in kept_versions(tx)).items()
        tx.evaluations.put({n: e.but(breakdown=new) for n, e in kept if e.breakdown == former})

    index.transact(operation)


def keep_only_exemplars(index: Index) -> None:
    """Delete the absorbed training images that no kept base has as an exemplar."""

    def operation(tx: Transaction) -> None:
        live, catalog = tx.live_version(), Catalog(tx)
        if live is None or any(job.state == "running" for job in open_jobs(tx)):
            return
        base = tx.bases[live.base]
        lists = (keys for each in kept_bases(tx) for keys in tx.exemplars(each).values())
        exemplars = {digest for keys in lists for digest in keys}
        own = tx.images.many(key for keys in tx.exemplars(base).values() for key in keys)
        represented = {catalog.class_in_use(image) for image in own.values()} - {None}
        for batch in catalog.remaining(catalog.absorbed_by(base)):
            digests = set(tx.batch_images(batch, held_out=False).all()) - exemplars
            pruned = {
                digest: image
                for digest, image in tx.images.many(digests).items()
                if catalog.batch_of(image) == batch
                and training_class(image, [batch]) in represented
            }
            if pruned:
                deleted = {digest: image.but(class_by_batch={}) for digest, image in pruned.items()}
                put_images(tx, deleted, pruned, is_edit=False)
                tx.batches.put({batch: tx.batches[batch].but(pruned=True)})

    index.transact(operation)


def needed_blobs(state: State) -> set[str]:
    """The blobs that must be kept. Embeddings are not among them: they can be computed again."""
    return {key for key, image in state.images.scan() if image.class_by_batch} | model_blobs(state)


def model_blobs(state: State, versions: Collection[Version] | None = None) -> set[str]:
    """The blobs of the starts and of `versions`, which are the kept ones unless given."""
    chosen = kept_versions(state) if versions is None else versions
    starts = (blobs_of_base(base) for base in state.bases.all() if not base.phases)
    return set[str]().union(*starts, *(blobs_of_version(state, each) for each in chosen))


def blobs_of_version(state: State, version: Version) -> set[str]:
    own = {version.trunk_onnx, version.top_onnx, version.head}
    breakdown = state.evaluations[version.id].breakdown
    return own | blobs_of_base(state.bases[version.base]) | ({breakdown} if breakdown else set())


def blobs_of_base(base: Base) -> set[str]:
    parts = base.trunk_weights, base.trunk_onnx, base.learner_weights, base.top_onnx, base.head
    return {digest for digest in parts if digest}
