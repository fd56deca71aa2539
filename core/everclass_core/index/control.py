"""Moving `current`: by a worker under its lease, or by an operator."""

from dataclasses import dataclass
from typing import Literal

from everclass_core.errors import Conflict
from everclass_core.index.claims import Claim, end_badly
from everclass_core.index.jobs import interrupt_phase, open_jobs, save_jobs, set_batch_states
from everclass_core.index.store import Index, LeaseLost, Write
from everclass_core.records import Base, Evaluation, Job, Outcome, Promotion, Version


@dataclass(frozen=True)
class Candidate:
    """Complete in the blob store; `publish` gives the base and the version their numbers."""

    base: Base
    exemplars: dict[int, list[str]]
    version: Version
    evaluation: Evaluation


def set_start(index: Index, base: Base) -> None:
    """Store base 0. Later bases name their own blobs, so replacing it breaks none of them."""
    index.atomically(lambda write: index.bases.put(write, {0: base}))


def publish(index: Index, held: Claim, candidate: Candidate) -> Version:
    """Store the candidate, promote it unless it was rejected, and end its jobs, in one step."""

    def step(write: Write) -> Version:
        assumed = (held.live.id if held.live else None, held.revision)
        if (index.current(), index.revision()) != assumed:
            raise LeaseLost
        base = candidate.base.but(id=len(index.bases))
        version = candidate.version.but(id=len(index.versions) + 1, base=base.id)
        index.bases.put(write, {base.id: base})
        index.put_exemplars(write, base.id, candidate.exemplars)
        index.versions.put(write, {version.id: version})
        index.evaluations.put(write, {version.id: candidate.evaluation})
        if version.rejected:
            outcome = Outcome(version=version.id, outcome="rejected")
            verdict = {"state": "rejected", "full": outcome, "error": version.rejected}
            end_badly(index, write, [job.but(progress=1, **verdict) for job in held.jobs])
        else:
            _make_current(index, write, version.id, "worker")
            save_jobs(index, write, [_succeeded(job, version.id) for job in held.jobs])
        write.delete(index.lease_key)
        return version

    return index.atomically(step, lease=held.lease)


def finish_scoring(index: Index, held: Claim, evaluation: Evaluation | None) -> None:
    """End jobs that had nothing to learn, with the live version's new score if there is one."""

    def step(write: Write) -> None:
        if held.live and evaluation:
            index.evaluations.put(write, {held.live.id: evaluation})
        save_jobs(index, write, [_succeeded(job, None) for job in held.jobs])
        # Retried batches whose images another batch has brought since. No version covers them,
        # so if they stayed active, those images would be duplicates even after a rollback.
        batches = index.batches.many(held.batches).values()
        set_batch_states(index, write, [b.id for b in batches if b.training_classes], "aside")
        write.delete(index.lease_key)

    index.atomically(step, lease=held.lease)


def rollback_target(index: Index, live: Version | None) -> Version:
    """The last version that was live without the batch that `live` learned last."""
    if live is not None:
        for number in range(len(index.promotions), 0, -1):
            version = index.versions[index.promotions[number].version]
            if live.covers[-1] not in version.covers:
                return version
    raise Conflict(
        "nothing_to_roll_back",
        "No version was live before the latest batch: see `everclass models` for ones to promote.",
    )


def promote_by_hand(
    index: Index, version: Version, replacing: int | None, by: Literal["operator", "rollback"]
) -> None:
    """Skips the gate. Batches that only the replaced version had learned are set aside."""

    def step(write: Write) -> None:
        live = index.live_version()
        if (live.id if live else None) != replacing:
            raise Conflict("live_changed", "The live version has just changed: look, then retry.")
        if replacing == version.id:
            return
        interrupt_phase(index, write)
        set_batch_states(
            index, write, set(live.covers if live else []) - {*version.covers}, "aside"
        )
        set_batch_states(index, write, version.covers, "active")
        learned = [job for job in open_jobs(index) if job.batch in version.covers]
        save_jobs(index, write, [_succeeded(job, version.id) for job in learned])
        _make_current(index, write, version.id, by)

    index.atomically(step)


def _make_current(
    index: Index, write: Write, version: int, by: Literal["worker", "operator", "rollback"]
) -> None:
    write.set(index.current_key, version)
    index.promotions.put(write, {len(index.promotions) + 1: Promotion(version=version, by=by)})


def _succeeded(job: Job, version: int | None) -> Job:
    outcome = None if version is None else Outcome(version=version, outcome="promoted")
    return job.but(state="succeeded", progress=1, full=outcome, error=None)
