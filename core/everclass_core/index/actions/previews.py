"""Doing what was previewed, or nothing.

A dry run is the edit itself, with its writes thrown away. It gives a fingerprint of what the edit
does, and an edit that carries one is committed only if it comes to the same. So other changes in
between, such as traffic and uploads, refuse it only where they alter its outcome.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from everclass_core.api.answers import Effect
from everclass_core.api.edits import Preview
from everclass_core.errors import Conflict
from everclass_core.index.actions.effects import conclude
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.jobs.queue import unfinished_jobs
from everclass_core.index.transactions.index import Index, Operation
from everclass_core.index.transactions.schema import State, Transaction

Result = TypeVar("Result")


@dataclass(frozen=True)
class Terms:
    """Whether an action is only previewed, and which preview it must match."""

    dry_run: bool = False
    expect: str | None = None

    def run(self, index: Index, operation: Operation[Result]) -> Result:
        return index.read(operation) if self.dry_run else index.transact(operation)

    def agree(self, *outcome: object, prefix: str = "") -> str:
        """Returns the outcome's fingerprint, and refuses one that is not the expected."""
        fingerprint = prefix + hashlib.sha256(repr(outcome).encode()).hexdigest()[:16]
        if self.expect not in (None, fingerprint):
            raise Conflict(
                "outcome_changed",
                "That would no longer do what was previewed, so nothing was changed: preview it "
                "again.",
            )
        return fingerprint


AT_ONCE = Terms()


@dataclass(frozen=True)
class Change:
    """What an edit did to the catalog."""

    detail: str  # for the log
    losses: list[str] = field(default_factory=list)  # beyond classes and images in use
    image: str | None = None
    name: str | None = None


def edit(
    index: Index, actor: str, action: str, change: Callable[[Transaction], Change], terms: Terms
) -> Effect | Preview:
    """Runs and logs an edit or, in a dry run, says what it would take away."""

    def operation(tx: Transaction) -> Effect | Preview:
        catalog, before = Catalog(tx), tx.live_version()
        had, jobs = +catalog.image_counts(), [each.id for each in unfinished_jobs(tx)]
        tx.raise_revision()
        made = change(tx)
        effect = conclude(
            tx, actor, action, made.detail, tx.current.get(), image=made.image, name=made.name
        )
        has, after = +catalog.image_counts(), tx.live_version()
        gone = had.keys() - has.keys()
        if before and after:
            gone |= {each.id for each in before.classes} - {each.id for each in after.classes}
        lost = [
            each.label for each in tx.classes.many(sorted(gone)).values() if not each.merged_into
        ]
        fewer = had.total() - has.total()
        losses = [f"{images(fewer)} will no longer be used."] * (fewer > 0) + made.losses
        preview = Preview(
            lost_classes=lost,
            losses=losses,
            stopped_jobs=cancelled(tx, jobs),
            # A job that ends meanwhile only makes the loss smaller.
            expect=terms.agree(action, made.detail, lost, losses),
        )
        return preview if terms.dry_run else effect

    return terms.run(index, operation)


def cancelled(state: State, jobs: list[int]) -> list[int]:
    return sorted(each.id for each in state.jobs.many(jobs).values() if each.state == "cancelled")


def images(count: int) -> str:
    return f"{count} image" if count == 1 else f"{count} images"
