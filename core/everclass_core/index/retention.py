"""Which versions and images are kept, and so which blobs are needed."""

from contextlib import suppress

from everclass_core.errors import Conflict
from everclass_core.index.catalog import Catalog
from everclass_core.index.control import rollback_target
from everclass_core.index.jobs import open_jobs, unfinished_jobs
from everclass_core.index.log import WORKER, record
from everclass_core.index.store import Index, Write
from everclass_core.records import Base, Version


def kept_versions(index: Index) -> list[Version]:
    retired = index.retired()
    numbers = (each for each in range(1, len(index.versions) + 1) if each not in retired)
    return list(index.versions.many(numbers).values())


def kept_bases(index: Index) -> list[Base]:
    """Starts too, so that a rebuild downloads nothing."""
    used = {version.base for version in kept_versions(index)}
    return [base for base in index.bases.all() if base.id in used or not base.phases]


def retire_versions(index: Index, keep: int) -> None:
    """All but the newest, the live one, and those that a rollback, a job or a score still needs."""

    def surplus() -> set[int]:
        needed: set[int | None] = set()
        if live := index.live_version():
            needed = {live.id, index.evaluations[live.id].baseline}
            with suppress(Conflict):
                needed.add(rollback_target(index, live).id)
        stages = (stage for job in unfinished_jobs(index) for stage in (job.quick, job.full))
        needed.update(stage.version for stage in stages if stage)
        return {version.id for version in kept_versions(index)[:-keep]} - needed

    def step(write: Write) -> None:
        if numbers := sorted(surplus()):
            write.sadd(index.retired_key, *numbers)
            record(index, write, WORKER, "retire", f"Versions {', '.join(map(str, numbers))}")

    if surplus():
        index.atomically(step)


def keep_only_exemplars(index: Index) -> None:
    """Delete the absorbed training images that no kept base has as an exemplar."""

    def step(write: Write) -> None:
        live, catalog = index.live_version(), Catalog(index)
        if live is None or any(job.state == "running" for job in open_jobs(index)):
            return
        base = index.bases[live.base]
        lists = (keys for each in kept_bases(index) for keys in index.exemplars(each).values())
        exemplars = {digest for keys in lists for digest in keys}
        own = index.images.many(key for keys in index.exemplars(base).values() for key in keys)
        represented = {catalog.class_in_use(image) for image in own.values()}
        for batch in catalog.in_use(base.absorbed):
            images = index.images.many(set(index.batch_images(batch, held_out=False)) - exemplars)
            deleted = {
                digest: image.but(class_by_batch={})
                for digest, image in images.items()
                if image.class_by_batch[batch] in represented
                and min(catalog.in_use(image.class_by_batch)) == batch
            }
            if deleted:
                catalog.put_images(write, deleted, images)
                catalog.put_batch(write, catalog.batches[batch].but(pruned=True))

    index.atomically(step)


def needed_blobs(index: Index) -> set[str]:
    """Without the embeddings, which can be computed again."""
    needed: set[str | None] = {key for key, image in index.images.scan() if image.class_by_batch}
    versions = kept_versions(index)
    for version in versions:
        needed |= {version.trunk_onnx, version.top_onnx, version.head}
    needed.update(
        each.breakdown for each in index.evaluations.many(v.id for v in versions).values()
    )
    for base in kept_bases(index):
        needed |= {base.trunk_weights, base.trunk_onnx, base.learner_weights, base.top_onnx}
        needed.add(base.head)
    return {digest for digest in needed if digest}
