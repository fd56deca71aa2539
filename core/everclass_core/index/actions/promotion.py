"""Promoting a version by hand, and rolling back. Both skip the gate, and both have a preview."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from everclass_core.api.answers import Effect
from everclass_core.errors import Conflict
from everclass_core.index.actions.effects import conclude, describe_effect
from everclass_core.index.actions.previews import Terms, cancelled
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.jobs import events, queue
from everclass_core.index.log import once_live
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State, Transaction
from everclass_core.index.upgrades import made_for
from everclass_core.index.versions.history import kept_version, rollback_target
from everclass_core.index.versions.live import make_live
from everclass_core.records.jobs import Lane
from everclass_core.records.versions import Version


@dataclass(frozen=True)
class Switch:
    before: Version | None
    target: Version
    after: Version  # `target` under today's catalog
    set_aside: list[int]
    restored: list[int]
    effect: Effect
    stopped_jobs: list[int]
    resumed_jobs: list[int]
    fingerprint: str = ""


Expected = int | str | None
"""The version that must be live, of which 0 stands for none; or a dry run's fingerprint."""


def promote(
    index: Index, version: int, actor: str, *, expected: Expected = None, dry_run: bool = False
) -> Switch:
    """Makes a version live."""

    def operation(tx: Transaction) -> Switch:
        target = kept_version(tx, version)
        return _switch(tx, target, _batches_to_restore(tx, target), actor, "promote")

    return _run(index, operation, expected, dry_run)


def roll_back(
    index: Index, actor: str, *, expected: Expected = None, dry_run: bool = False
) -> Switch:
    """Makes the previous version live. It brings back no batch that was set aside."""

    def operation(tx: Transaction) -> Switch:
        return _switch(tx, kept_version(tx, rollback_target(tx).id), [], actor, "rollback")

    return _run(index, operation, expected, dry_run)


def _run(
    index: Index, operation: Callable[[Transaction], Switch], expected: Expected, dry_run: bool
) -> Switch:
    number, is_fingerprint, _ = str(expected).partition("-")
    terms = Terms(dry_run, str(expected) if is_fingerprint else None)

    def guarded(tx: Transaction) -> Switch:
        live = tx.current.get() or 0
        if expected is not None and int(number) != live:
            raise Conflict(
                "live_changed",
                f"The live version is {live or 'none'}, not {int(number) or 'none'} as expected, "
                "so nothing was changed: preview it again.",
            )
        done = operation(tx)
        outcome = done.target.id, done.after.classes, done.set_aside, done.restored
        return replace(done, fingerprint=terms.agree(*outcome, prefix=f"{live}-"))

    return terms.run(index, guarded)


def _batches_to_restore(state: State, target: Version) -> list[int]:
    """Returning to a version that was live undoes whatever took its batches away.

    A version that never was live is promoted for the batches whose jobs made it. The others that
    it covers only went along, and so did a withdrawn member of its group: they stay set aside.
    """
    catalog = Catalog(state)
    if target.id in once_live(state):
        wanted = list(target.covers)
        if aside := set(wanted) - set(catalog.in_use(wanted)):  # their repeats went with them
            repeats = state.batches.many(catalog.with_repeats(wanted)).values()
            wanted += [b.id for b in repeats if b.id not in wanted and aside & {*b.repeats}]
    else:
        own = made_for(target)
        wanted = [] if catalog.in_use(own) else own
    return [batch for batch in wanted if state.batches[batch].state == "aside"]


def _switch(
    tx: Transaction, target: Version, restored: list[int], actor: str, action: str
) -> Switch:
    catalog, before, base = Catalog(tx), tx.live_version(), tx.bases[target.base]
    if before == target:
        return Switch(before, target, target, [], [], describe_effect(tx, target.id), [], [])
    covered = catalog.with_repeats(target.covers)
    had = catalog.in_use(catalog.with_repeats(before.covers if before else []))
    dropped = [batch for batch in had if batch not in covered]
    unfinished = [job.id for job in queue.unfinished_jobs(tx)]
    cut_short = [job for batch in restored if (job := tx.jobs[tx.batches[batch].job]).cut_short]
    for batch in dropped:
        queue.set_aside(tx, batch)
    working = tx.working_base(before)
    if restored or (working and working.id != base.id):
        queue.interrupt(tx, Lane.PHASE)  # it builds on another base, or left those batches out
    for batch in restored:
        queue.apply(tx, tx.batches[batch].job, events.Restored())
    after = make_live(tx, target, promoted=True)

    absorbed = set(catalog.with_repeats(catalog.absorbed_by(base)))
    for batch in catalog.in_use(covered):
        event = events.WentLive(after.id, absorbed=batch in absorbed, frozen=base.frozen)
        queue.intervene(tx, tx.batches[batch].job, event)
    for job in queue.unfinished_jobs(tx):
        made = job.full.version if job.rebuild and job.full else None
        if made and tx.versions[made].base == base.id:
            queue.intervene(tx, job.id, events.WentLive(after.id, absorbed=True, frozen=False))
    resumed = cancelled(tx, [job.id for job in cut_short])  # those that the version has not learned
    for number in resumed:
        queue.apply(tx, number, events.Requeued(covered=True))

    detail = f"Version {target.id}" + (f", in place of {before.id}" if before else "")
    effect = conclude(tx, actor, action, detail, before.id if before else None)
    return Switch(
        before, target, after, dropped, restored, effect, cancelled(tx, unfinished), resumed
    )
