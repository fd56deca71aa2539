"""A worker's last step: store a candidate, promote it if it may, and move its jobs on."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from everclass_core.index.catalog import Catalog
from everclass_core.index.claims import Claim, end_badly, queued_for_phase, succeeded
from everclass_core.index.jobs import batches_of, save_jobs, unfinished_jobs
from everclass_core.index.log import WORKER, record
from everclass_core.index.store import Index, Write
from everclass_core.records import (
    UNNUMBERED,
    Base,
    Evaluation,
    Job,
    JobWarning,
    Outcome,
    Version,
    now,
)


class Outdated(Exception):
    """The live version or the catalog changed meanwhile: make the head again."""


@dataclass(frozen=True)
class Snapshot:
    """What a candidate assumes."""

    revision: int
    live: Version | None
    catalog: Catalog
    waiting: list[int]  # batches whose versions a pause holds back

    @classmethod
    def of(cls, index: Index) -> Self:
        revision, live = index.revision(), index.live_version()  # first: they vouch for the rest
        held_back = [
            job
            for job in unfinished_jobs(index)
            if any(stage and stage.outcome == "ready" for stage in (job.quick, job.full))
        ]
        waiting = batches_of(held_back) if index.paused() else []
        return cls(revision, live, Catalog(index), waiting)

    def covers(self, batches: Iterable[int]) -> list[int]:
        """What a version that adds `batches` covers."""
        wanted = [*(self.live.covers if self.live else []), *self.waiting, *batches]
        return self.catalog.in_use(dict.fromkeys(wanted))

    def check(self, index: Index) -> None:
        if (index.current(), index.revision()) != (self.live and self.live.id, self.revision):
            raise Outdated


@dataclass(frozen=True)
class Candidate:
    """Complete in the blob store; storing it gives the version, and a new base, their numbers."""

    base: Base
    exemplars: dict[int, list[str]]
    version: Version
    evaluation: Evaluation
    warnings: dict[int, list[JobWarning]] = field(default_factory=dict)  # by batch


def set_start(index: Index, start: Base) -> Base:
    """Store the backbone that a first version or a rebuild will stand on, unless it is there."""

    def step(write: Write) -> Base:
        same = (each for each in index.bases.all() if each == start.but(id=each.id))
        stored = next(same, start.but(id=len(index.bases)))
        index.bases.put(write, {stored.id: stored})
        write.set(index.start_key, stored.id)
        return stored

    return index.atomically(step)


def publish(index: Index, held: Claim, assumed: Snapshot, candidate: Candidate) -> Version:
    """In one step, fenced by the lease, `current` and the revision."""

    def step(write: Write) -> Version:
        assumed.check(index)
        lane, base = held.lease.lane, candidate.base
        version = _store(index, write, candidate)
        verdict = "rejected" if version.rejected else "ready" if index.paused() else "promoted"
        outcome = Outcome.model_validate({"version": version.id, "outcome": verdict})
        jobs = [
            job.but(**{lane: outcome}, warnings=_warnings(job, candidate))
            for job in index.jobs.many(job.id for job in held.jobs).values()
        ]
        if version.rejected:
            ended = [job.but(state="rejected", progress=1, error=version.rejected) for job in jobs]
            end_badly(index, write, index.working_base(assumed.live), ended)
        elif lane == "quick" and not base.frozen:
            save_jobs(index, write, map(queued_for_phase, jobs))
        elif verdict == "ready":
            save_jobs(index, write, [succeeded(job).but(state="ready") for job in jobs])
        else:
            save_jobs(index, write, map(succeeded, jobs))
        if verdict == "promoted":
            _make_current(index, write, version)
            if queued := [job.queued_at for job in jobs if job.queued_at and job.batch]:
                seconds = (now() - min(queued)).total_seconds()
                write.hset(index.totals_key, f"seconds-to-live:{lane}", str(seconds))
            if any(job.rebuild for job in jobs):
                _note_rebuilt(index, write, version, base, outcome)
        write.hincrby(index.totals_key, "look-alikes", sum(map(len, candidate.warnings.values())))
        detail = f"Version {version.id} ({version.kind}), {len(version.classes)} classes"
        action = {"promoted": "promote", "rejected": "reject", "ready": "hold"}[verdict]
        record(index, write, WORKER, action, detail, version.id if verdict == "promoted" else None)
        write.delete(index.lease_key(lane))
        return version

    return index.atomically(step, lease=held.lease)


def publish_refit(
    index: Index, held: Claim, assumed: Snapshot, candidate: Candidate | None
) -> None:
    """Carry out an operator's edit, past the gate and any pause. None: it changed no head."""

    def step(write: Write) -> None:
        assumed.check(index)
        write.delete(index.refit_key)
        if candidate:
            version = _store(index, write, candidate)
            _make_current(index, write, version)
            detail = f"Version {version.id} (quick), fitted to the edited images"
            record(index, write, WORKER, "promote", detail, version.id)

    index.atomically(step, lease=held.lease)


def save_evaluation(index: Index, held: Claim, version: int, evaluation: Evaluation) -> None:
    index.atomically(
        lambda write: index.evaluations.put(write, {version: evaluation}), lease=held.lease
    )


def _store(index: Index, write: Write, candidate: Candidate) -> Version:
    base = candidate.base
    if base.id == UNNUMBERED:
        base = base.but(id=len(index.bases))
        index.bases.put(write, {base.id: base})
        index.put_exemplars(write, base.id, candidate.exemplars)
    version = candidate.version.but(id=len(index.versions) + 1, base=base.id)
    index.versions.put(write, {version.id: version})
    index.evaluations.put(write, {version.id: candidate.evaluation})
    return version


def _make_current(index: Index, write: Write, version: Version) -> None:
    write.set(index.current_key, version.id)
    write.delete(index.refit_key)  # every candidate is fitted to the catalog as it stands


def _warnings(job: Job, candidate: Candidate) -> list[JobWarning]:
    found = candidate.warnings.get(job.batch or 0, [])
    labels = {each.label for each in found}
    return [each for each in job.warnings if each.label not in labels] + found


def _note_rebuilt(
    index: Index, write: Write, version: Version, base: Base, outcome: Outcome
) -> None:
    """No batch is head-only any more, and none that it absorbed still needs a phase."""
    Catalog(index).set_states(write, version.covers if base.frozen else base.absorbed, "active")
    done = [job for job in unfinished_jobs(index) if job.batch in base.absorbed]
    save_jobs(index, write, [succeeded(job).but(full=outcome) for job in done])
