"""The index: a namespace in Redis, and the one way in which its state changes."""

from collections.abc import Callable
from typing import Generic, TypeVar

from redis import RedisError

from everclass_core.classifiers.own_settings import home_of, identity_of
from everclass_core.errors import NotFound
from everclass_core.index.stores.analyses import Analysis, LastCopy
from everclass_core.index.stores.deliveries import Deliveries
from everclass_core.index.stores.heartbeats import Heartbeats
from everclass_core.index.stores.pins import Pins
from everclass_core.index.stores.review import ReviewQueue
from everclass_core.index.stores.shards import Shards
from everclass_core.index.stores.traffic import Traffic
from everclass_core.index.stores.variants import Variants
from everclass_core.index.transactions.commits import COUNTER, Commit, CommitOutcome
from everclass_core.index.transactions.connection import connect, redis_unavailable
from everclass_core.index.transactions.keyspace import BufferedKeyspace, Keyspace
from everclass_core.index.transactions.schema import Lease, LeaseLost, State, Transaction
from everclass_core.index.transactions.turns import Turns
from everclass_core.records.record import FORMAT
from everclass_core.records.review import Grouping, Ranking
from everclass_core.settings import Settings

Result = TypeVar("Result")
Operation = Callable[[Transaction], Result]
"""It may run more than once, so it must change nothing except through its transaction."""

DELETED = "deleted:"
"""With the time after it, the identity of an index whose classifier is being deleted."""

_PARTS = (FORMAT, "review", "groups", "suspects", "copy", "webhook", "classifiers")


def prefix_of(namespace: str) -> str:
    return f"{namespace}:{FORMAT}:"


def prefixes_of(namespace: str) -> tuple[str, ...]:
    """What every key of a namespace starts with. Others in the same Redis are not Everclass's."""
    return tuple(f"{namespace}:{part}:" for part in _PARTS)


def no_such_classifier(name: str) -> NotFound:
    message = f"There is no classifier {name[:64]!r}: see `everclass classifiers`."
    return NotFound("no_such_classifier", message)


class Index(State):
    """A namespace in Redis. Its tables are for single reads; `read` gives several that agree."""

    def __init__(self, settings: Settings) -> None:
        redis, prefix = connect(settings), prefix_of(settings.namespace)
        super().__init__(Keyspace(redis, prefix))
        home = home_of(settings)
        self._name, self._expected = settings.namespace, identity_of(settings)
        self._turns = Turns(redis, prefix)
        # These are written outside transactions, and so conflict with nothing.
        self.heartbeats = Heartbeats(redis, prefix, prefix_of(home))
        self.pins = Pins(redis, prefix)
        self.shards = Shards(redis, prefix)
        self.traffic = Traffic(redis, prefix)
        self.variants = Variants(redis, prefix)
        # These lie outside the format's prefix, so no backup holds them.
        self.review = ReviewQueue(redis, f"{settings.namespace}:review:")
        self.groups = Analysis(redis, f"{settings.namespace}:groups:", Grouping)
        self.suspects = Analysis(redis, f"{settings.namespace}:suspects:", Ranking)
        self.copied = LastCopy(redis, f"{settings.namespace}:copy:")
        # Each deployment that runs a classifier has its own webhook to tell.
        ours = f"{settings.namespace}:webhook:" + (f"{home}:" if self._expected else "")
        self.deliveries = Deliveries(redis, ours, f"{home}:webhook:paused")

    def check(self) -> None:
        try:
            self.keyspace.redis.ping()
        except RedisError as error:
            raise redis_unavailable(error) from error

    def check_exists(self, state: State | None = None) -> None:
        """Raises `NotFound` if the classifier was deleted, even if another has its name now."""
        identity = (state or self).identity.get() or ""
        if identity.startswith(DELETED) or self._expected not in (None, identity):
            raise no_such_classifier(self._name)

    def commits(self) -> int:
        return int(self.keyspace.string(COUNTER) or 0)

    def namespaces(self) -> list[str]:
        """The namespaces in this Redis that have batches."""
        keys = self.keyspace.redis.scan_iter(f"*:{FORMAT}:batches", count=10_000)
        return sorted({key.partition(":")[0] for key in keys})

    def server_folder(self) -> str:
        """Where Redis keeps its files."""
        return str(self.keyspace.redis.config_get("dir")["dir"])

    def transact(self, operation: Operation[Result], *, lease: Lease | None = None) -> Result:
        """Commit `operation`'s writes exactly once, as if nothing else had run beside it."""

        def fenced(tx: Transaction) -> Result:
            if lease and tx.lease(lease.lane).get() != lease.token:
                raise LeaseLost
            if self._expected:
                self.check_exists(tx)
            return operation(tx)

        return self._run(fenced, keep_writes=True)

    def read(self, operation: Operation[Result]) -> Result:
        """What `operation` returns on the state of one moment. Its writes are thrown away."""
        return self._run(operation, keep_writes=False)

    def _run(self, operation: Operation[Result], *, keep_writes: bool) -> Result:
        """Runs a transaction optimistically and then, if that loses a race, while others wait."""
        attempt = _Attempt(self.keyspace, operation, keep_writes)
        status = attempt.finish(self._turns.nobody_waits)
        while status is not CommitOutcome.DONE:  # more than once only if a turn expires
            with self._turns.take() as has_turn:
                while has_turn():
                    if status is CommitOutcome.CONFLICT:
                        del attempt  # a large one's writes must not be in memory twice
                        attempt = _Attempt(self.keyspace, operation, keep_writes)
                    if (status := attempt.finish(has_turn)) is CommitOutcome.DONE:
                        break
        return attempt.result()


class _Attempt(Generic[Result]):
    """One run of a transaction."""

    def __init__(self, direct: Keyspace, operation: Operation[Result], keep_writes: bool) -> None:
        keyspace = BufferedKeyspace(direct.redis, direct.prefix)
        self._commit = Commit(keyspace)
        self._error: Exception | None = None
        try:
            self._result = operation(Transaction(keyspace))
        except (RedisError, LeaseLost):
            raise
        except Exception as error:
            # Reads from both sides of another commit may not fit together, so a failure counts
            # only once the reads have been validated.
            self._error = error
        self._writes = keep_writes and self._error is None and bool(keyspace.writes)

    def finish(self, may_write: Callable[[], bool]) -> CommitOutcome:
        return self._commit.send(may_write) if self._writes else self._commit.validate()

    def result(self) -> Result:
        if self._error:
            raise self._error
        return self._result
