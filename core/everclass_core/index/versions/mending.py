"""How the index changes when a blob could not be made again byte for byte."""

from collections.abc import Collection, Mapping
from typing import TypeVar

from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.jobs import queue
from everclass_core.index.log import WORKER, record
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import Transaction
from everclass_core.index.versions.live import carry_over, remap, store_version
from everclass_core.index.versions.retention import (
    blobs_of_base,
    blobs_of_version,
    kept_versions,
    retire,
)
from everclass_core.records.jobs import Lane
from everclass_core.records.scores import Evaluation
from everclass_core.records.versions import Base, Version

_NO_BLOBS = dict.fromkeys(("trunk_weights", "trunk_onnx", "learner_weights", "top_onnx"), "")

_Holder = TypeVar("_Holder", Base, Version)


def replace_graphs(index: Index, successors: Mapping[str, str]) -> None:
    """Gives graphs their new digests, where another release of torch exported other bytes."""
    changed = {former: new for former, new in successors.items() if former != new}

    def renamed(holder: _Holder) -> _Holder:
        trunk, top = (changed.get(each, each) for each in (holder.trunk_onnx, holder.top_onnx))
        return holder.but(trunk_onnx=trunk, top_onnx=top)

    def operation(tx: Transaction) -> None:
        tx.bases.put({base.id: renamed(base) for base in tx.bases.all()})
        tx.versions.put({each.id: renamed(each) for each in kept_versions(tx)})
        for lane in Lane:  # or they would publish the former names
            queue.interrupt(tx, lane)

    if changed:
        index.transact(operation)


def drop_own_heads(index: Index, lost: Collection[str]) -> None:
    """Forgets the lost heads of phases. Later versions of such a base get a discriminant."""

    def operation(tx: Transaction) -> None:
        tx.bases.put({base.id: base.but(head=None) for base in tx.bases.all() if base.head in lost})

    index.transact(operation)


def replace_live_head(index: Index, lost: str, version: Version, evaluation: Evaluation) -> None:
    """Makes a version with a new head live, even in a pause, in place of one that lost its own."""

    def operation(tx: Transaction) -> None:
        live, fitting = tx.live_version(), remap(version, Catalog(tx))
        if live and live.head == lost and len(fitting.classes) >= 2:
            stored = store_version(tx, fitting, carry_over(evaluation, version, fitting))
            tx.current.set(stored.id)
            detail = f"Version {stored.id} (quick), in place of {live.id}, whose head is lost"
            record(tx, WORKER, "promote", detail, stored.id)

    index.transact(operation)


def give_up(index: Index, lost: set[str]) -> None:
    """Retires the versions that need these blobs, and empties the unused starts that do.

    It spares those whose blob the working base lacks too: a backup's copy would mend them all.
    """

    def operation(tx: Transaction) -> None:
        live = tx.live_version()
        working = tx.working_base(live)
        own = lost - (blobs_of_base(working) if working else set())
        own -= blobs_of_version(tx, live) if live else set()
        incomplete = [each.id for each in kept_versions(tx) if own & blobs_of_version(tx, each)]
        retire(tx, incomplete, WORKER, ": a blob is lost and cannot be made again")
        starts = (base for base in tx.bases.all() if not base.phases and own & blobs_of_base(base))
        tx.bases.put({base.id: base.but(**_NO_BLOBS) for base in starts})

    index.transact(operation)
