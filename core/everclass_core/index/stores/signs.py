"""Telling in one call which of many classifiers have changed, so that idle ones cost no others."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from everclass_core.index.stores.damage_reports import DAMAGED
from everclass_core.index.transactions.commits import COUNTER
from everclass_core.index.transactions.index import prefix_of
from everclass_core.index.transactions.schema import lease_key
from everclass_core.records.jobs import Lane

_READ = """
local signs = {}
for at = 1, #KEYS, 5 do
  local texts = redis.call('MGET', unpack(KEYS, at, at + 2))
  table.insert(texts, redis.call('SCARD', KEYS[at + 3]))
  table.insert(texts, redis.call('HGET', KEYS[at + 4], 'changes'))
  table.insert(signs, texts)
end
return signs
"""


class Signs(NamedTuple):
    """Whatever gives a worker something to do changes one of these, unless it is time itself."""

    commits: str | None
    head_lease: str | None
    phase_lease: str | None
    damage_reports: int
    review_changes: str | None


def read_signs(redis: Any, names: Sequence[str]) -> list[Signs]:
    own = COUNTER, lease_key(Lane.HEAD), lease_key(Lane.PHASE), DAMAGED
    keys = [
        key
        for name in names
        for key in (*(prefix_of(name) + each for each in own), f"{name}:review:totals")
    ]
    return [Signs(*each) for each in redis.eval(_READ, len(keys), *keys)]
