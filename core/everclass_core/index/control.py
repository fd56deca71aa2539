"""An operator's hold on learning: promote, roll back, pause, cancel, retry and rebuild."""

from everclass_core.errors import Conflict, Invalid
from everclass_core.index import jobs
from everclass_core.index.catalog import Catalog
from everclass_core.index.claims import succeeded
from everclass_core.index.log import once_live, record
from everclass_core.index.restating import make_live
from everclass_core.index.store import Index, Write
from everclass_core.records import Base, Job, Outcome, Rebuild, Version


def rollback_target(index: Index, live: Version | None) -> Version:
    """The last version that was live without the batch that `live` learned last."""
    if live is not None:
        for number in once_live(index):
            if live.covers[-1] not in (version := index.versions[number]).covers:
                return version
    raise Conflict(
        "nothing_to_roll_back",
        "No version was live before the latest batch: see `everclass models` for ones to promote.",
    )


def check_kept(index: Index, version: Version) -> Version:
    if index.is_retired(version.id):
        raise Conflict(
            "retired",
            f"Version {version.id} is retired and its weights are gone: withdraw batches instead, "
            "and raise EVERCLASS_KEEP_VERSIONS to keep more.",
        )
    return version


def promote_by_hand(
    index: Index,
    version: Version,
    replacing: Version | None,
    actor: str,
    *,
    rollback: bool = False,
    dry_run: bool = False,
) -> Version:
    """Skips the gate, and returns what is then live. A rollback brings back no withdrawn batch."""

    def step(write: Write) -> Version:
        if index.live_version() != replacing:
            raise Conflict("live_changed", "The live version has just changed: look, then retry.")
        if replacing == version:
            return version
        check_kept(index, version)
        catalog, base = Catalog(index), index.bases[version.base]
        covered = catalog.in_use(version.covers) if rollback else version.covers
        dropped = set(replacing.covers if replacing else []) - set(covered)
        unfinished, working = jobs.unfinished_jobs(index), index.working_base(replacing)
        # A batch whose phase is still to come keeps it: nobody has undone that.
        due = {job.batch for job in unfinished if job.state != "ready"}
        absorbed = {b for b in covered if base.frozen or b in base.absorbed or b in due}
        revives = catalog.in_use(covered) != covered  # which a running phase has left out
        catalog.set_states(write, dropped, "aside")
        catalog.set_states(write, absorbed, "active")
        catalog.set_states(write, set(covered) - absorbed, "head-only")
        live = make_live(index, write, catalog, version)
        promoted = Outcome(version=version.id, outcome="promoted")
        released = [job for job in unfinished if job.quick and job.quick.version == version.id]
        jobs.save_jobs(index, write, [job.but(quick=promoted) for job in released])
        if revives or (working and working.id != base.id):
            jobs.interrupt(index, write, "full")
        elif dropped:
            jobs.restart_rebuild(index, write)
        ended = [jobs.cancelled(job) for job in unfinished if job.batch in dropped]
        ended += [
            _promoted(job, live, base) for job in unfinished if _fulfils(index, job, live, base)
        ]
        jobs.stop_jobs(index, write, ended)
        write.incr(index.revision_key)
        before = f", in place of {replacing.id}" if replacing else ""
        action = "rollback" if rollback else "promote"
        record(index, write, actor, action, f"Version {version.id}{before}", live.id)
        return live

    return index.rehearse(step) if dry_run else index.atomically(step)


def _fulfils(index: Index, job: Job, version: Version, base: Base) -> bool:
    if job.rebuild:
        made = job.full.version if job.full else None
        return made is not None and index.versions[made].base == base.id
    done = job.batch in base.absorbed or base.frozen or job.state == "ready"
    return done and job.batch in version.covers


def _promoted(job: Job, live: Version, base: Base) -> Job:
    stage = "full" if job.rebuild or job.batch in base.absorbed else "quick"
    return succeeded(job).but(**{stage: Outcome(version=live.id, outcome="promoted")})


def set_paused(index: Index, paused: bool, actor: str) -> None:
    """On resuming, what was held back goes through the gate again."""

    def step(write: Write) -> None:
        if index.paused() == paused:
            return
        write.incr(index.revision_key)
        record(index, write, actor, "pause" if paused else "resume", "Automatic promotion")
        if paused:
            write.set(index.paused_key, 1)
            return
        write.delete(index.paused_key)
        live = index.live_version()
        for job in jobs.unfinished_jobs(index):
            held_back = job.quick is not None and job.quick.outcome == "ready"
            if job.state == "ready" or (job.state == "queued" and held_back):
                uncovered = held_back and not (live and job.batch in live.covers)
                again = job.but(state="queued", attempts=0, progress=0)
                jobs.save_jobs(index, write, [again.but(awaits="quick") if uncovered else again])

    index.atomically(step)


def cancel(index: Index, job_id: int, actor: str) -> Job:
    def step(write: Write) -> None:
        job = index.jobs[job_id]
        if job not in jobs.unfinished_jobs(index):
            raise Conflict(
                "job_ended",
                f"Job {job_id} has ended ({job.state}). To undo it, withdraw its batch.",
            )
        jobs.stop_jobs(index, write, [jobs.cancelled(job)])
        jobs.shelve(write, Catalog(index), index.live_version(), [job])
        write.incr(index.revision_key)
        record(index, write, actor, "cancel", f"Job {job_id}")

    index.atomically(step)
    return index.jobs[job_id]


def retry(index: Index, job_id: int, actor: str) -> Job:
    def step(write: Write) -> Job:
        job, catalog = index.jobs[job_id], Catalog(index)
        fresh = Job(id=job.id, batch=job.batch, rebuild=job.rebuild, created_at=job.created_at)
        if job.batch is None:
            _check_can_rebuild(index)
        elif catalog.batches[job.batch].state == "active":
            raise Conflict(
                "batch_in_use",
                f"Batch {job.batch} is active: retry only one that is set aside or head-only.",
            )
        if job.batch is None or catalog.batches[job.batch].state == "head-only":
            fresh = fresh.but(awaits="full", quick=job.quick)
        jobs.save_jobs(index, write, [fresh])
        catalog.set_states(write, jobs.batches_of([job]), "active")
        record(index, write, actor, "retry", f"Job {job_id}")
        return fresh

    return index.atomically(step)


def rebuild(index: Index, request: Rebuild, actor: str) -> Job:
    def step(write: Write) -> Job:
        if index.current() is None:
            raise Conflict("no_model", "There is no model to rebuild: upload images first.")
        builtin = sorted(index.redis.smembers(index.recipes_key))
        if isinstance(request.recipe, str) and request.recipe not in builtin:
            raise Invalid(
                "bad_recipe",
                f"There is no recipe {request.recipe!r}: send a recipe's tables, or one of "
                f"{', '.join(builtin)}.",
            )
        _check_can_rebuild(index)
        job = Job(id=len(index.jobs) + 1, batch=None, rebuild=request, awaits="full")
        jobs.save_jobs(index, write, [job])
        record(index, write, actor, "rebuild", f"Job {job.id}")
        return job

    return index.atomically(step)


def _check_can_rebuild(index: Index) -> None:
    if any(batch.pruned and batch.state != "aside" for batch in index.batches.all()):
        raise Conflict(
            "pruned",
            "EVERCLASS_RETAIN=exemplars has deleted images, so a rebuild would lose what they "
            "taught: upload all images to a new namespace instead.",
        )
    for job in jobs.open_jobs(index):
        if job.rebuild:
            raise Conflict("rebuilding", f"Job {job.id} is rebuilding: wait for it, or cancel it.")
