"""Every key that transactions read and write. docs/storage.md says what each holds."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from everclass_core.index.transactions.keyspace import BufferedKeyspace, Keyspace
from everclass_core.index.transactions.tables import (
    CachedTable,
    Members,
    SortedMembers,
    Table,
    Totals,
    Value,
)
from everclass_core.records.catalog import Batch, ClassMetadata, ImageClass, StoredImage
from everclass_core.records.jobs import Job, Lane, Progress
from everclass_core.records.keys import StoredKey
from everclass_core.records.log import LogEntry, Notification
from everclass_core.records.scores import Evaluation
from everclass_core.records.trials import Trial
from everclass_core.records.versions import Base, Version


class Lease(NamedTuple):
    lane: Lane
    token: str


class LeaseLost(Exception):
    """The lease expired or an operator ended it, so its holder may write nothing more."""


def lease_key(lane: Lane) -> str:
    return f"lease:{lane}"


def progress_key(lane: Lane) -> str:
    return f"progress:{lane}"


class State:
    """A function that only reads takes a `State`, and one that writes takes a `Transaction`."""

    def __init__(self, keyspace: Keyspace) -> None:
        self.keyspace = keys = keyspace
        self.classes = Table[int, ImageClass](keys, "classes", ImageClass, "class")
        self.images = Table[str, StoredImage](keys, "images", StoredImage, "image")
        self.batches = Table[int, Batch](keys, "batches", Batch, "batch")
        self.jobs = Table[int, Job](keys, "jobs", Job, "job")
        self.bases = Table[int, Base](keys, "bases", Base, "base")
        self.versions = Table[int, Version](keys, "versions", Version, "version")
        self.evaluations = Table[int, Evaluation](keys, "evaluations", Evaluation, "evaluation")
        self.log = Table[int, LogEntry](keys, "log", LogEntry, "log entry")
        self.notifications = Table[int, Notification](
            keys, "notifications", Notification, "notification"
        )
        self.metadata = Table[int, ClassMetadata](keys, "metadata", ClassMetadata, "class")
        self.trials = Table[int, Trial](keys, "trials", Trial, "trial")
        self.keys = Table[str, StoredKey](keys, "keys", StoredKey, "key")
        self.keys_revision = Value(keys, "keys-revision", str)
        self.identity = Value(keys, "identity", str)
        self.inherited_versions = Value(keys, "inherited-versions", int)
        self.metadata_revision = Value(keys, "metadata-revision", int)
        self.precision = Value(keys, "precision", float)
        self.confidence = Value(keys, "confidence", float)
        self.current = Value(keys, "current", int)
        self.start = Value(keys, "start", int)
        self.pause = Value(keys, "paused", str)
        self.open_jobs = Members(keys, "open-jobs", int)
        self.ready_jobs = Members(keys, "ready-jobs", int)
        self.held_jobs = Members(keys, "held-jobs", int)
        self.copies = Members(keys, "copies", str)  # TEST:TRAINING, the digests of near-duplicates
        self.recipes = Members(keys, "recipes", str)
        self.retired = Members(keys, "retired", int)
        self.totals = Totals(keys, "totals")
        self.priority_lease = Value(keys, "lease:priority", str)
        self._revision = Value(keys, "revision", int)

    def revision(self) -> int:
        return self._revision.get() or 0

    def paused(self) -> bool:
        return self.pause.get() is not None

    def live_version(self) -> Version | None:
        number = self.current.get()
        return None if number is None else self.versions[number]

    def running_trial(self) -> Trial | None:
        latest = self.trials.find(len(self.trials))
        return latest if latest and latest.state == "running" else None

    def working_base(self, live: Version | None) -> Base | None:
        """What learning goes on from: the live version's base or, before any, the start."""
        number = live.base if live else self.start.get()
        return None if number is None else self.bases[number]

    def lease(self, lane: Lane) -> Value[str]:
        return Value(self.keyspace, lease_key(lane), str)

    def progress(self, lane: Lane) -> Value[Progress]:
        return Value(self.keyspace, progress_key(lane), Progress.model_validate_json)

    def batch_images(self, batch: int, *, held_out: bool) -> Members[str]:
        role = "held-out" if held_out else "training"
        return Members(self.keyspace, f"batch:{batch}:{role}", str)

    def class_images(self, class_id: int) -> SortedMembers:
        """A class's images, also those of batches set aside."""
        return SortedMembers(self.keyspace, f"class:{class_id}:images", str)

    def exemplars(self, base: Base) -> dict[int, list[str]]:
        """Image digests in herding order, for each class in the order of the head's rows."""
        stored = self.keyspace.hash(_exemplars_key(base.id))
        return {class_id: json.loads(stored[str(class_id)]) for class_id in base.classes}


class Transaction(State):
    """What an operation reads and writes through. It sees its own writes."""

    keyspace: BufferedKeyspace

    def __init__(self, keyspace: BufferedKeyspace) -> None:
        super().__init__(keyspace)
        self.classes = CachedTable(keyspace, "classes", ImageClass, "class")
        self.batches = CachedTable(keyspace, "batches", Batch, "batch")
        self.jobs = CachedTable(keyspace, "jobs", Job, "job")
        self._raised_revision = False

    def raise_revision(self) -> int:
        """Raises the revision, by one for the whole transaction however often it is called."""
        if not self._raised_revision:
            self._revision.set(self.revision() + 1)
            self._raised_revision = True
        return self.revision()

    def put_exemplars(self, base: int, exemplars: Mapping[int, list[str]]) -> None:
        texts = {str(class_id): json.dumps(keys) for class_id, keys in exemplars.items()}
        self.keyspace.write("hash", _exemplars_key(base), texts)


def _exemplars_key(base: int) -> str:
    return f"base:{base}:exemplars"
