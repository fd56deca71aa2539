"""A worker's last operation: store a candidate, promote it if it may, and move its jobs on."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.samples import Exemplars
from everclass_core.index.jobs import events, queue
from everclass_core.index.jobs.claims import Claim, WarningsByBatch, record_failure
from everclass_core.index.log import WORKER, record
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State, Transaction
from everclass_core.index.versions.live import carry_over, remap, store_version
from everclass_core.records.jobs import Lane, Outcome
from everclass_core.records.record import utc_now
from everclass_core.records.scores import Evaluation
from everclass_core.records.versions import UNNUMBERED, Base, Origin, Version


class Outdated(Exception):
    """The live version or the catalog changed meanwhile: make the head again."""


@dataclass(frozen=True)
class Snapshot:
    """What a candidate assumes."""

    revision: int
    live: Version | None
    adds: list[int]  # the batches that it is to cover beside the live version's
    covers: list[int]
    tolerates_edits: bool = False
    """Lets a candidate that keeps losing races go live with edits applied as to any version."""

    @classmethod
    def of(cls, state: State, adds: Iterable[int], *, tolerates_edits: bool = False) -> Self:
        live, added = state.live_version(), list(adds)
        # Each version covers those that a pause holds back, so that promoting it loses none.
        waiting = [
            job
            for job in (queue.unfinished_jobs(state) if state.paused() else [])
            if any(stage and stage.outcome == "ready" for stage in (job.quick, job.full))
        ]
        wanted = [*(live.covers if live else []), *queue.batches_of(waiting), *added]
        return cls(state.revision(), live, added, Catalog(state).remaining(wanted), tolerates_edits)


@dataclass(frozen=True)
class Candidate:
    """Complete in the blob store; storing it gives the version, and a new base, their numbers."""

    base: Base
    exemplars: Exemplars
    version: Version
    evaluation: Evaluation
    warnings: WarningsByBatch = field(default_factory=dict)


def set_start(index: Index, start: Base) -> Base:
    """Store the backbone that a first version or a rebuild will stand on, unless it is there."""

    def operation(tx: Transaction) -> Base:
        same = (each for each in tx.bases.all() if each == start.but(id=each.id))
        stored = next(same, start.but(id=len(tx.bases)))
        tx.bases.put({stored.id: stored})
        tx.start.set(stored.id)
        return stored

    return index.transact(operation)


def publish(index: Index, claim: Claim, assumed: Snapshot, candidate: Candidate) -> Version:
    """Stores a candidate, in a transaction fenced by the lease and by what it assumes."""

    def operation(tx: Transaction) -> Version:
        version = _store(tx, _up_to_date(tx, assumed, candidate), Origin())
        detail = f"Version {version.id} ({version.kind}), {len(version.classes)} classes"
        if version.rejected:
            record_failure(tx, claim.jobs, version.rejected, version.id, candidate.warnings)
            record(tx, WORKER, "reject", detail)
        elif tx.paused():
            _advance_jobs(tx, claim, candidate, Outcome(version=version.id, outcome="ready"))
            record(tx, WORKER, "hold", detail)
        else:
            _promote(tx, claim, candidate, version)
            record(tx, WORKER, "promote", detail, version.id)
        codes = [each.code for warnings in candidate.warnings.values() for each in warnings]
        tx.totals.add("look-alikes", codes.count("look_alike"))
        tx.lease(claim.lane).delete()
        return version

    return index.transact(operation, lease=claim.lease)


def publish_refit(
    index: Index, claim: Claim, assumed: Snapshot, candidate: Candidate, change: str
) -> None:
    """Makes a refit live. It is an operator's wish, so neither the gate nor a pause holds it."""

    def operation(tx: Transaction) -> None:
        version = _store(tx, _up_to_date(tx, assumed, candidate), Origin(refit=change))
        tx.current.set(version.id)
        record(tx, WORKER, "promote", f"Version {version.id} (quick), {change}", version.id)

    index.transact(operation, lease=claim.lease)


def save_evaluation(index: Index, claim: Claim, version: int, evaluation: Evaluation) -> None:
    index.transact(lambda tx: tx.evaluations.put({version: evaluation}), lease=claim.lease)


def _up_to_date(tx: Transaction, assumed: Snapshot, candidate: Candidate) -> Candidate:
    catalog, present = Catalog(tx), Snapshot.of(tx, assumed.adds)
    if _head_of(present.live) != _head_of(assumed.live):
        raise Outdated
    if set(present.covers) != set(catalog.remaining(assumed.covers)):
        raise Outdated
    if present.revision == assumed.revision:
        return candidate
    version = remap(candidate.version, catalog)
    if not assumed.tolerates_edits or len(version.classes) < 2:
        raise Outdated
    # Its evaluation keeps the earlier revision, from which any refit or scoring then follows.
    evaluation = carry_over(candidate.evaluation, candidate.version, version)
    return replace(candidate, version=version, evaluation=evaluation)


def _head_of(version: Version | None) -> tuple[int, str] | None:
    """The same for a version and its remapped copies."""
    return (version.base, version.head) if version else None


def _store(tx: Transaction, candidate: Candidate, origin: Origin) -> Version:
    base = candidate.base
    if base.id == UNNUMBERED:
        base = base.but(id=len(tx.bases))
        tx.bases.put({base.id: base})
        tx.put_exemplars(base.id, candidate.exemplars)
    return store_version(
        tx, candidate.version.but(base=base.id, origin=origin), candidate.evaluation
    )


def _promote(tx: Transaction, claim: Claim, candidate: Candidate, version: Version) -> None:
    tx.current.set(version.id)
    _advance_jobs(tx, claim, candidate, Outcome(version=version.id, outcome="promoted"))
    if queued := [job.queued_at for job in claim.jobs if job.queued_at and job.batch]:
        tx.totals.set(f"seconds-to-live:{claim.lane}", (utc_now() - min(queued)).total_seconds())
    if any(job.rebuild for job in claim.jobs):
        # What a rebuild has learned is head-only no more, and needs no phase of its own.
        base, catalog = candidate.base, Catalog(tx)
        learned = version.covers if base.frozen else catalog.absorbed_by(base)
        event = events.WentLive(version.id, absorbed=not base.frozen, frozen=base.frozen)
        for batch in catalog.in_use(learned):
            queue.intervene(tx, tx.batches[batch].job, event)
    queue.requeue_unlearned(tx)


def _advance_jobs(tx: Transaction, claim: Claim, candidate: Candidate, outcome: Outcome) -> None:
    needs_phase = claim.lane is Lane.HEAD and not candidate.base.frozen
    for job in claim.jobs:
        warnings = tuple(candidate.warnings.get(job.batch, ()))
        queue.apply(tx, job.id, events.StageDone(needs_phase, outcome, warnings))
