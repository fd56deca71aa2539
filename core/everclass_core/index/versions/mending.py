"""How the index changes when a blob could not be made again byte for byte."""

from collections.abc import Collection, Mapping
from typing import TypeVar

from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.jobs import queue
from everclass_core.index.log import WORKER, record
from everclass_core.index.storage.index import Index
from everclass_core.index.storage.schema import Transaction
from everclass_core.index.versions.live import carry_over, remap, store_version
from everclass_core.index.versions.retention import blobs_of_version, kept_versions, retire
from everclass_core.records import Base, Evaluation, Lane, Version

_GRAPHS = ("trunk_onnx", "top_onnx")
_WEIGHTS = ("trunk_weights", "learner_weights")

_Holder = TypeVar("_Holder", Base, Version)


def with_blobs(holder: _Holder, successors: Mapping[str, str]) -> _Holder:
    fields = _GRAPHS + _WEIGHTS if isinstance(holder, Base) else _GRAPHS
    digests = {field: getattr(holder, field) for field in fields}
    return holder.but(**{field: successors.get(each, each) for field, each in digests.items()})


def replace_blobs(index: Index, successors: Mapping[str, str]) -> None:
    """Another processor or release of torch gives the same weights and graphs as other bytes."""
    changed = {former: new for former, new in successors.items() if former != new}

    def step(tx: Transaction) -> None:
        tx.bases.put({base.id: with_blobs(base, changed) for base in tx.bases.all()})
        tx.versions.put({each.id: with_blobs(each, changed) for each in kept_versions(tx)})
        for lane in Lane:  # or they would publish the former names
            queue.interrupt(tx, lane)

    if changed:
        index.transact(step)


def drop_own_heads(index: Index, lost: Collection[str]) -> None:
    """Later versions of such a base get a discriminant."""

    def step(tx: Transaction) -> None:
        tx.bases.put({base.id: base.but(head=None) for base in tx.bases.all() if base.head in lost})

    index.transact(step)


def replace_live_head(index: Index, lost: str, version: Version, evaluation: Evaluation) -> None:
    """Another head answers differently, so it is another version. No pause holds it back."""

    def step(tx: Transaction) -> None:
        live, fitting = tx.live_version(), remap(version, Catalog(tx))
        if live and live.head == lost and len(fitting.classes) >= 2:
            stored = store_version(tx, fitting, carry_over(evaluation, version, fitting))
            tx.current.set(stored.id)
            detail = f"Version {stored.id} (quick), in place of {live.id}, whose head is lost"
            record(tx, WORKER, "promote", detail, stored.id)

    index.transact(step)


def retire_incomplete(index: Index, lost: set[str]) -> None:
    """Unless the live version lacks the same blob: a backup's copy would then mend them all."""

    def step(tx: Transaction) -> None:
        live = tx.live_version()
        own = lost - (blobs_of_version(tx, live) if live else set())
        incomplete = [each.id for each in kept_versions(tx) if own & blobs_of_version(tx, each)]
        retire(tx, incomplete, WORKER, ": a blob is lost and cannot be made again")

    index.transact(step)
