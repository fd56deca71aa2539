"""The list of classified images that are kept for review. `everclass_core.review` adds their bytes.

It is traffic, and so is written beside the catalog. Every script may be sent twice.
"""

import base64
import math
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from pydantic import ValidationError

from everclass_core.inference.head import Floats
from everclass_core.records.review import KeptImage
from everclass_core.records.versions import Version

SAMPLED_SHARE = 0.05

_KEYS = (
    *("images", "embeddings", "priorities", "sample", "expiries", "totals", "sizes"),
    *("rejections", "departed", "erased", "differences", "taught"),
)
_IDS_AT_A_TIME = 1000

_REMOVE = """
local images, embeddings, priorities, sample, expiries, totals, sizes = unpack(KEYS)
local rejections, departed, erased, differences = unpack(KEYS, 8)
local removed = {}
local function remove(id)
  local size = redis.call('HGET', sizes, id)
  if not size then return end
  redis.call('HINCRBY', totals, 'bytes', '-' .. size)
  redis.call('HINCRBY', totals, 'changes', 1)
  for _, key in ipairs({images, embeddings, sizes, rejections, differences}) do
    redis.call('HDEL', key, id)
  end
  for _, key in ipairs({priorities, sample, expiries}) do redis.call('ZREM', key, id) end
  redis.call('SETBIT', departed, tonumber(id:sub(1, 6), 16), 1)
  table.insert(removed, id)
end
"""

# A taught image's embedding stays for a moment, so that a worker need not compute it.
_FORGET = f"""{_REMOVE}
for at = 2, #ARGV do
  local id, key = ARGV[at], KEYS[12] .. ':' .. ARGV[at]
  local embedding = redis.call('HGET', embeddings, id)
  if ARGV[1] == '0' then redis.call('DEL', key)
  elseif embedding then redis.call('SET', key, embedding, 'EX', 600) end
  remove(id)
end
return removed
"""

# The latest sampled images are spared, however dull they are.
_ADD = (
    _REMOVE
    + """
local max_images, max_bytes, max_sampled = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
for at = 4, #ARGV, 7 do
  local id, text, embedding, priority, size, expiry, sampled = unpack(ARGV, at, at + 6)
  if redis.call('SISMEMBER', erased, id) == 1 then table.insert(removed, id)
  elseif redis.call('HSETNX', images, id, text) == 1 then
    redis.call('HSET', embeddings, id, embedding)
    redis.call('HSET', sizes, id, size)
    redis.call('ZADD', priorities, priority, id)
    redis.call('ZADD', expiries, expiry, id)
    if sampled == '1' then redis.call('ZADD', sample, expiry, id) end
    redis.call('HINCRBY', totals, 'bytes', size)
    redis.call('HINCRBY', totals, 'changes', 1)
  end
end
redis.call('ZREMRANGEBYRANK', sample, 0, -max_sampled - 1)
local rank, refused = 0, #removed
while redis.call('HLEN', images) > max_images
  or tonumber(redis.call('HGET', totals, 'bytes') or 0) > max_bytes do
  local id = redis.call('ZRANGE', priorities, rank, rank)[1]
  if not id then remove(redis.call('ZRANGE', sample, 0, 0)[1])
  elseif redis.call('ZSCORE', sample, id) then rank = rank + 1
  else remove(id) end
end
local floor = '-inf'
if #removed > refused then floor = redis.call('ZRANGE', priorities, rank, rank, 'WITHSCORES')[2] end
return {floor or '-inf', removed}
"""
)

# An image's rejections are the ids of classes, each between commas.
_REJECT = """
local class, count = ',' .. ARGV[1] .. ',', 0
for at = 2, #ARGV do
  if redis.call('HEXISTS', KEYS[1], ARGV[at]) == 1 then
    local classes = redis.call('HGET', KEYS[8], ARGV[at]) or ''
    if not classes:find(class) then redis.call('HSET', KEYS[8], ARGV[at], classes .. class) end
    count = count + 1
  end
end
return count
"""

# Sets fields of the hash KEYS[2], for those images that are still kept.
_SET_IF_KEPT = """
for at = 1, #ARGV, 2 do
  if redis.call('HEXISTS', KEYS[1], ARGV[at]) == 1 then
    redis.call('HSET', KEYS[2], ARGV[at], ARGV[at + 1])
  end
end
"""

_RESCORE = """
for at = 1, #ARGV, 3 do
  if redis.call('ZSCORE', KEYS[3], ARGV[at]) then
    redis.call('ZADD', KEYS[3], ARGV[at + 1], ARGV[at])
    if ARGV[at + 2] ~= '' then redis.call('HSET', KEYS[2], ARGV[at], ARGV[at + 2]) end
  end
end
"""


@dataclass(frozen=True)
class Entry:
    image: KeptImage
    priority: float
    embedding: Floats
    version: Version


def embedding_space(version: Version) -> str:
    """Embeddings can be compared if their versions agree on this."""
    return version.trunk_onnx[:8] + version.top_onnx[:8]


class ReviewQueue:
    def __init__(self, redis: Any, prefix: str) -> None:
        self._redis = redis
        self._keys = [prefix + name for name in _KEYS]
        self._images, self._embeddings, self._priorities = self._keys[:3]
        self._sample, self._expiries, self._totals = self._keys[3:6]
        self._rejections, self._departed, self._erased, self._differences = self._keys[7:11]
        self._taught = self._keys[11]

    def __len__(self) -> int:
        return int(self._redis.hlen(self._images))

    def changes(self) -> int:
        """A count that rises whenever an image comes or goes."""
        return int(self._redis.hget(self._totals, "changes") or 0)

    def size(self) -> int:
        """The kept images' bytes."""
        return int(self._redis.hget(self._totals, "bytes") or 0)

    def add(
        self, entries: Sequence[Entry], max_images: int, max_bytes: int
    ) -> tuple[float, list[str]]:
        """Returns the priority that the next image must beat, and the ids that had to go."""
        arguments: list[Any] = [max_images, max_bytes, math.ceil(SAMPLED_SHARE * max_images)]
        for each in entries:
            image, embedding = each.image, _packed(each.version, each.embedding)
            arguments += [image.id, image.model_dump_json(), embedding, each.priority, image.size]
            arguments += [image.expires_at.timestamp(), int(image.sampled)]
        floor, evicted = self._run(_ADD, arguments)
        return float(floor), evicted

    def remove(self, ids: Collection[str], *, taught: bool = False) -> list[str]:
        """Returns those that were there. Of `taught` ones, a worker may have the embeddings."""
        return [id for some in _in_parts(ids) for id in self._run(_FORGET, [int(taught), *some])]

    def reject(self, ids: Collection[str], class_id: int) -> int:
        """Notes that images are not of a class, for as long as they are kept. Counts those."""
        return sum(self._run(_REJECT, [class_id, *some]) for some in _in_parts({*ids}))

    def not_rejected(self, class_id: int) -> list[str]:
        rejections = self._redis.hgetall(self._rejections)
        return [id for id in self.ids() if f",{class_id}," not in rejections.get(id, "")]

    def renew(self, images: Collection[KeptImage]) -> None:
        """Replaces the records of kept images that have had another answer."""
        self._set_if_kept(self._images, {each.id: each.model_dump_json() for each in images})

    def note_differences(self, trial: int, changes: Mapping[str, str]) -> None:
        """Notes how a trial's answer to images differed, for as long as they are kept."""
        self._set_if_kept(self._differences, {id: f"{trial}/{x}" for id, x in changes.items()})

    def differences(self, trial: int) -> dict[str, str]:
        notes = ((id, *x.split("/")) for id, x in self._redis.hgetall(self._differences).items())
        return {id: change for id, number, change in notes if int(number) == trial}

    def bar(self, *ids: str) -> None:
        """They are not added again, not even by a process that has already classified them."""
        if ids:
            self._redis.sadd(self._erased, *ids)

    def barred(self, ids: Sequence[str]) -> set[str]:
        return set(compress(ids, self._redis.smismember(self._erased, ids) if ids else ()))

    def was_kept(self, id: str) -> bool:
        """Whether an image was ever kept. Ids that begin alike share a bit, so a yes may be
        wrong."""
        return bool(self.many([id]) or self._redis.getbit(self._departed, int(id[:6], 16)))

    def expired(self) -> list[str]:
        return list(self._redis.zrangebyscore(self._expiries, "-inf", time.time()))

    def ids(self, start: int = 0, count: int | None = None) -> list[str]:
        """The most worth a look first."""
        return list(
            self._redis.zrevrange(self._priorities, start, start + count - 1 if count else -1)
        )

    def sampled_ids(self) -> list[str]:
        return list(self._redis.zrange(self._sample, 0, -1))

    def many(self, ids: Collection[str]) -> dict[str, KeptImage]:
        """The kept images among `ids`, in that order. A damaged record is left to expire."""
        kept = {}
        for id, text in self._read(self._images, ids):
            with suppress(ValidationError):
                kept[id] = KeptImage.model_validate_json(text)
        return kept

    def embeddings(
        self, version: Version, ids: Collection[str], *, any_top: bool = False, taught: bool = False
    ) -> dict[str, Floats]:
        """The images' embeddings in the space of `version` or, with `any_top`, of its trunk."""
        space = embedding_space(version)
        wanted = version.trunk_onnx[:8] if any_top else space
        return {
            id: np.frombuffer(base64.b64decode(text[len(space) :]), np.float16).astype(np.float32)
            for id, text in self._read(self._embeddings, ids, taught=taught)
            if text.startswith(wanted)
        }

    def rescore(
        self, version: Version, priorities: Mapping[str, float], embeddings: Mapping[str, Floats]
    ) -> None:
        """Stores new priorities. `embeddings` has those of the images that were embedded again."""
        for some in _in_parts(priorities):
            packed = {id: _packed(version, embeddings[id]) for id in some if id in embeddings}
            self._run(
                _RESCORE, [x for id in some for x in (id, priorities[id], packed.get(id, ""))]
            )

    def _read(
        self, key: str, ids: Collection[str], *, taught: bool = False
    ) -> Iterator[tuple[str, str]]:
        for some in _in_parts(ids):
            found = self._redis.hmget(key, some)
            if taught:  # second, since an embedding moves there
                moved = self._redis.mget(f"{self._taught}:{id}" for id in some)
                found = [own or other for own, other in zip(found, moved, strict=True)]
            texts = zip(some, found, strict=True)
            yield from ((id, text) for id, text in texts if text is not None)

    def _set_if_kept(self, key: str, texts: Mapping[str, str]) -> None:
        for some in _in_parts(texts):
            pairs = (each for id in some for each in (id, texts[id]))
            self._redis.eval(_SET_IF_KEPT, 2, self._images, key, *pairs)

    def _run(self, script: str, arguments: Sequence[Any]) -> Any:
        return self._redis.eval(script, len(self._keys), *self._keys, *arguments)


def _packed(version: Version, unit_embedding: Floats) -> str:
    packed = base64.b64encode(unit_embedding.astype(np.float16).tobytes())
    return embedding_space(version) + packed.decode()


def _in_parts(ids: Collection[str]) -> list[list[str]]:
    every = list(ids)
    return [every[at : at + _IDS_AT_A_TIME] for at in range(0, len(every), _IDS_AT_A_TIME)]
