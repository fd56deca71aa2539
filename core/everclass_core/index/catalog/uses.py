"""What images are used for, remembered by a worker from one job to the next."""

import json
from collections.abc import Iterable

from everclass_core.index.catalog.senders import Uses, uses_of
from everclass_core.index.transactions.commits import COUNTER, JOURNAL
from everclass_core.index.transactions.keyspace import BufferedKeyspace, Keyspace
from everclass_core.index.transactions.schema import State

_TABLE = "images"
_MAX_IMAGES, _MAX_COMMITS = 250_000, 1000


class KnownUses:
    """Spares one thread's reads the records that no commit has written since it parsed them."""

    def __init__(self) -> None:
        self._uses: dict[str, Uses] = {}
        self._sent: dict[str, list[str]] = {}  # by the key of a batch's set
        self._commit = 0
        self._entry: str | None = None  # that commit's, which a restored index does not have

    def read(self, state: State, digests: Iterable[str]) -> dict[str, Uses]:
        """The uses of the images that exist. `state` must not have written any."""
        self._forget_written(keyspace := state.keyspace)
        known, wanted = self._uses, list(digests)
        missing = state.images.many(each for each in wanted if each not in known)
        known.update((digest, uses_of(image)) for digest, image in missing.items())
        if isinstance(keyspace, BufferedKeyspace):  # it must still notice a commit beside it
            noted = keyspace.reads.setdefault(_TABLE, set())
            if noted is not None:
                noted.update(wanted)
        return {each: known[each] for each in wanted if each in known}

    def sent(self, state: State, batches: Iterable[int], held_out: bool) -> dict[int, list[str]]:
        """Each batch's images in one role."""
        self._forget_written(keyspace := state.keyspace)
        sent = {}
        for batch in batches:
            members = state.batch_images(batch, held_out=held_out)
            if (key := members._key) not in self._sent:
                self._sent[key] = members.all()
            if isinstance(keyspace, BufferedKeyspace):
                keyspace.reads[key] = None
            sent[batch] = self._sent[key]
        return sent

    def _forget_written(self, keyspace: Keyspace) -> None:
        redis, journal = keyspace.redis, keyspace.prefix + JOURNAL
        latest = int(redis.get(keyspace.prefix + COUNTER) or 0)
        numbers = range(self._commit, latest + 1)[-_MAX_COMMITS:] or [latest]
        entries = redis.hmget(journal, numbers)
        if entries[0] != self._entry or not all(entries) or len(self._uses) > _MAX_IMAGES:
            self._uses, self._sent = {}, {}
        for entry in entries[1:] if self._uses or self._sent else ():
            written = json.loads(entry)["wrote"]
            for key in written:
                self._sent.pop(key, None)
            if (digests := written.get(_TABLE, ())) is None:
                self._uses = {}
            for digest in digests or ():
                self._uses.pop(digest, None)
        self._commit, self._entry = latest, entries[-1]
