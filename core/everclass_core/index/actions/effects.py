"""How every action of an operator ends, and what it then says about the live model."""

from everclass_core.api.answers import Effect
from everclass_core.index.jobs import events, queue
from everclass_core.index.log import record
from everclass_core.index.transactions.schema import Transaction
from everclass_core.index.versions.freshness import pending_work
from everclass_core.index.versions.live import make_live


def conclude(
    tx: Transaction,
    actor: str,
    action: str,
    detail: str,
    before: int | None,
    *,
    image: str | None = None,
    name: str | None = None,
) -> Effect:
    """Let the live version and the jobs follow the catalog. `before` was live when it began."""
    live = tx.live_version()
    after = make_live(tx, live).id if live else None
    for job in queue.open_jobs(tx):
        if (job.state, job.awaits) == ("waiting", "quick"):
            queue.apply(tx, job.id, events.CatalogEdited())
    queue.requeue_unlearned(tx)
    record(tx, actor, action, detail, after if after != before else None, image=image, name=name)
    return describe_effect(tx, before)


def describe_effect(tx: Transaction, before: int | None) -> Effect:
    live, refit = tx.current.get(), pending_work(tx) == "refit"
    changes = [f"version {live} is now live"] if live != before else []
    if refit:
        changes.append("a worker will refit the live version's head to the images as they now are")
    despite = ", although promotion is paused" if tx.paused() else ""
    message = f"{', and '.join(changes)}{despite}." if changes else "the live model is unchanged."
    return Effect(
        live_version=live, changed=live != before, refit=refit, message=message.capitalize()
    )
