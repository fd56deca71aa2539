"""The one module that knows Redis's keys, and the one way in which state changes."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

from redis import RedisError
from redis.client import Pipeline

from everclass_core.errors import NotFound
from everclass_core.index.connection import connect, redis_unavailable
from everclass_core.records import (
    FORMAT,
    Base,
    Batch,
    Evaluation,
    ImageClass,
    Job,
    Lane,
    LogEntry,
    Record,
    StoredImage,
    Version,
)
from everclass_core.settings import Settings

Key = TypeVar("Key", int, str)
Row = TypeVar("Row", bound=Record)
Result = TypeVar("Result")

Write = Pipeline
"""The writes of one atomic step, which reads see only after the step."""


class Lease(NamedTuple):
    lane: Lane
    token: str


class LeaseLost(Exception):
    """The lease expired or an operator ended it, so its holder may write nothing more."""


class Table(Generic[Key, Row]):
    """A Redis hash of JSON records. Numbered ones count from 1 and are never deleted."""

    def __init__(self, redis: Any, key: str, row_type: type[Row], noun: str) -> None:
        self._redis = redis
        self._key = key
        self._row_type = row_type
        self._noun = noun

    def __len__(self) -> int:
        return int(self._redis.hlen(self._key))

    def __getitem__(self, key: Key) -> Row:
        if (row := self.find(key)) is None:
            raise NotFound("not_found", f"There is no {self._noun} {key}: check the number.")
        return row

    def find(self, key: Key) -> Row | None:
        return self.many([key]).get(key)

    def many(self, keys: Iterable[Key]) -> dict[Key, Row]:
        """Those that exist, in the order asked for."""
        return {key: self._row_type.model_validate_json(text) for key, text in self.texts(keys)}

    def texts(self, keys: Iterable[Key], at_a_time: int = 5000) -> Iterator[tuple[Key, str]]:
        """The same, as stored."""
        remaining = iter(keys)
        while chunk := list(islice(remaining, at_a_time)):
            for key, text in zip(chunk, self._redis.hmget(self._key, chunk), strict=True):
                if text is not None:
                    yield key, text

    def all(self) -> list[Row]:
        """In no particular order."""
        return [self._row_type.model_validate_json(text) for text in self._redis.hvals(self._key)]

    def scan(self) -> Iterator[tuple[str, Row]]:
        """For a table too large for one call."""
        for key, text in self._redis.hscan_iter(self._key, count=5000):
            yield key, self._row_type.model_validate_json(text)

    def put(self, write: Write, rows: Mapping[Key, Row]) -> None:
        if rows:
            texts = {str(key): row.model_dump_json() for key, row in rows.items()}
            write.hset(self._key, mapping=texts)  # type: ignore[arg-type]


class Index:
    def __init__(self, settings: Settings) -> None:
        self.redis: Any = connect(settings)
        self.prefix = prefix = f"{settings.namespace}:{FORMAT}:"
        redis = self.redis
        self.classes = Table[int, ImageClass](redis, prefix + "classes", ImageClass, "class")
        self.images = Table[str, StoredImage](redis, prefix + "images", StoredImage, "image")
        self.batches = Table[int, Batch](redis, prefix + "batches", Batch, "batch")
        self.jobs = Table[int, Job](redis, prefix + "jobs", Job, "job")
        self.bases = Table[int, Base](redis, prefix + "bases", Base, "base")
        self.versions = Table[int, Version](redis, prefix + "versions", Version, "version")
        self.evaluations = Table[int, Evaluation](
            redis, prefix + "evaluations", Evaluation, "evaluation"
        )
        self.log = Table[int, LogEntry](redis, prefix + "log", LogEntry, "log entry")
        self.current_key = prefix + "current"
        self.start_key = prefix + "start"
        self.revision_key = prefix + "revision"
        self.paused_key = prefix + "paused"
        self.refit_key = prefix + "refit"
        self.open_jobs_key = prefix + "open-jobs"
        self.ready_jobs_key = prefix + "ready-jobs"
        self.recipes_key = prefix + "recipes"
        self.retired_key = prefix + "retired"
        self.totals_key = prefix + "totals"
        self.unused_key = prefix + "unused"
        self.collecting_key = prefix + "collecting"
        self.workers_key = prefix + "workers"
        self.changes_key = prefix + "changes"

    def check(self) -> None:
        try:
            self.redis.ping()
        except RedisError as error:
            raise redis_unavailable(error) from error

    def atomically(self, step: Callable[[Write], Result], *, lease: Lease | None = None) -> Result:
        """Run `step` again until no other step came between its reads and its writes."""

        def counted(write: Write) -> Result:
            write.incr(self.changes_key)
            return step(write)

        return self._until_unraced(lambda: self._transact(counted, [self.changes_key], lease))

    def rehearse(self, step: Callable[[Write], Result]) -> Result:
        """What `step` would return; its writes are thrown away."""

        def attempt() -> Result:
            with self.redis.pipeline() as write:
                return step(write)

        return self._until_unraced(attempt)

    def _until_unraced(self, attempt: Callable[[], Result]) -> Result:
        """Reads on both sides of another's step may not fit together, so their failure is void."""
        while True:
            before = self.changes()
            try:
                return attempt()
            except (RedisError, LeaseLost):
                raise
            except Exception:
                if self.changes() == before:
                    raise

    def while_leased(self, step: Callable[[Write], object], lease: Lease) -> None:
        """For frequent writes that no step reads, which would otherwise starve long steps."""
        self._transact(step, [], lease)

    def _transact(
        self, step: Callable[[Write], Result], watched: list[str], lease: Lease | None
    ) -> Result:
        def attempt(write: Write) -> Result:
            if lease is not None and self.redis.get(self.lease_key(lease.lane)) != lease.token:
                raise LeaseLost
            write.multi()
            return step(write)

        keys = watched if lease is None else [*watched, self.lease_key(lease.lane)]
        result: Result = self.redis.transaction(attempt, *keys, value_from_callable=True)
        return result

    def current(self) -> int | None:
        number = self.redis.get(self.current_key)
        return None if number is None else int(number)

    def live_version(self) -> Version | None:
        number = self.current()
        return None if number is None else self.versions[number]

    def revision(self) -> int:
        return int(self.redis.get(self.revision_key) or 0)

    def changes(self) -> int:
        return int(self.redis.get(self.changes_key) or 0)

    def retired(self) -> set[int]:
        return set(map(int, self.redis.smembers(self.retired_key)))

    def is_retired(self, version: int) -> bool:
        return bool(self.redis.sismember(self.retired_key, version))

    def paused(self) -> bool:
        return bool(self.redis.exists(self.paused_key))

    def working_base(self, live: Version | None) -> Base | None:
        """What learning goes on from: the live version's base or, before any, the start."""
        number = live.base if live else self.redis.get(self.start_key)
        return None if number is None else self.bases[int(number)]

    def batch_images(self, batch: int, *, held_out: bool) -> list[str]:
        return sorted(self.redis.smembers(self.batch_images_key(batch, held_out=held_out)))

    def class_images(self, class_id: int, after: str = "", limit: int = -1) -> list[str]:
        """In the order of their digests, those of batches set aside too."""
        key = self.class_images_key(class_id)
        return list(self.redis.zrangebylex(key, f"({after}", "+", 0, limit))

    def exemplars(self, base: Base) -> dict[int, list[str]]:
        """Image digests in herding order, for each class in the order of the head's rows."""
        stored = self.redis.hgetall(self._exemplars_key(base.id))
        return {class_id: json.loads(stored[str(class_id)]) for class_id in base.classes}

    def put_exemplars(self, write: Write, base: int, exemplars: Mapping[int, list[str]]) -> None:
        if texts := {str(class_id): json.dumps(keys) for class_id, keys in exemplars.items()}:
            write.hset(self._exemplars_key(base), mapping=texts)  # type: ignore[arg-type]

    def lease_key(self, lane: Lane) -> str:
        return f"{self.prefix}lease:{lane}"

    def progress_key(self, lane: Lane) -> str:
        return f"{self.prefix}progress:{lane}"

    def batch_images_key(self, batch: int, *, held_out: bool) -> str:
        return f"{self.prefix}batch:{batch}:{'held-out' if held_out else 'training'}"

    def class_images_key(self, class_id: int) -> str:
        return f"{self.prefix}class:{class_id}:images"

    def embeddings_key(self, base: Base) -> str:
        """By the graphs and not the number, which a base gets only after it has been judged."""
        return f"{self.prefix}embeddings:{base.trunk_onnx[:16]}:{base.top_onnx[:16]}"

    def deleting_key(self, digest: str) -> str:
        return f"{self.prefix}deleting:{digest}"

    def feedback_key(self, version: int) -> str:
        return f"{self.prefix}version:{version}:feedback"

    def _exemplars_key(self, base: int) -> str:
        return f"{self.prefix}base:{base}:exemplars"
