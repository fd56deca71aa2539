"""What requests add up to. It is written beside the catalog, and never in a transaction."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from itertools import islice
from typing import Any

from everclass_core.records.record import utc_now
from everclass_core.records.scores import Accuracies, Accuracy, CheckedAnswer
from everclass_core.records.versions import Version

COUNTED = "counted:"

_SPOT_CHECKS, _SPOT_CHECKS_OF_A_CLASS, _SPOT_CHECK_AGE = 1000, 20, timedelta(days=30)
_FEEDBACK_AGE = timedelta(days=30)  # for so long, more feedback on a photo corrects the earlier

_TAKE_BACK = """
local photos, spot_checks = unpack(KEYS)
local prefix, id, text, is_spot_check = unpack(ARGV)
local function count(text, by)
  local it = cjson.decode(text)
  local field = it.age .. (it.right and ':right' or ':wrong')
  redis.call('HINCRBY', prefix .. 'version:' .. it.model_version .. ':feedback', field, by)
  if type(it.pair) == 'string' then
    redis.call('HINCRBY', prefix .. 'trial:' .. it.trial, it.pair, by)
  end
end
local former = redis.call('HGET', photos, id)
if former then count(former, -1) end
"""

_FORGET_FEEDBACK = _TAKE_BACK + "redis.call('HDEL', photos, id) redis.call('HDEL', spot_checks, id)"

# It takes back what the photo counted as before, so it may also be sent twice.
_COUNT_FEEDBACK = f"""{_TAKE_BACK}
count(text, 1)
redis.call('HSET', photos, id, text)
if is_spot_check == '1' or redis.call('HEXISTS', spot_checks, id) == 1 then
  redis.call('HSET', spot_checks, id, text)
end
"""

# A class's start is the total at which a version that knew it first answered.
_NOTE_CLASSES = """
local total = redis.call('HGET', KEYS[1], 'total') or 0
for _, id in ipairs(ARGV) do redis.call('HSETNX', KEYS[1], 'start:' .. id, total) end
"""


class Traffic:
    def __init__(self, redis: Any, prefix: str) -> None:
        self._redis = redis
        self._prefix = prefix
        self._photos, self._spot_checks = prefix + "feedback", prefix + "spot-checks"
        self._answers = prefix + COUNTED + "answers"

    def count_feedback(self, checked: CheckedAnswer, *, spot_check: bool = False) -> None:
        """Counts the photo once: this replaces any earlier feedback on it."""
        arguments = self._prefix, checked.id, checked.model_dump_json(), int(spot_check)
        self._redis.eval(_COUNT_FEEDBACK, 2, self._photos, self._spot_checks, *arguments)
        if spot_check and (old := self._all_spot_checks()[_SPOT_CHECKS:]):
            self._redis.hdel(self._spot_checks, *(each.id for each in old))

    def forget_feedback(self, image: str) -> None:
        """Deletes the record of a photo's feedback, and takes it out of the counts."""
        self._redis.eval(_FORGET_FEEDBACK, 2, self._photos, self._spot_checks, self._prefix, image)

    def prune_feedback(self) -> None:
        """Deletes the old records of photos. What they added to the counts stays."""
        since = utc_now() - _FEEDBACK_AGE
        for key in (self._photos, self._spot_checks):
            old = (
                id
                for id, text in self._redis.hscan_iter(key, count=1000)
                if CheckedAnswer.model_validate_json(text).checked_at < since
            )
            while ids := list(islice(old, 1000)):
                self._redis.hdel(key, *ids)

    def feedback_on(self, image: str) -> CheckedAnswer | None:
        text = self._redis.hget(self._photos, image)
        return CheckedAnswer.model_validate_json(text) if text else None

    def with_feedback(self, images: Sequence[str]) -> set[str]:
        texts = self._redis.hmget(self._photos, images) if images else []
        return {id for id, text in zip(images, texts, strict=True) if text}

    def feedback_accuracies(self, versions: Iterable[int]) -> list[Accuracies]:
        reads = self._redis.pipeline(transaction=False)
        for version in versions:
            reads.hgetall(f"{self._prefix}version:{version}:feedback")
        return [_accuracies(counts) for counts in reads.execute()]

    def spot_checks(self) -> list[CheckedAnswer]:
        """Those of the last 30 days, the latest first."""
        since = utc_now() - _SPOT_CHECK_AGE
        return [each for each in self._all_spot_checks() if each.checked_at > since]

    def class_accuracies(self) -> dict[int, Accuracy]:
        """By class id, from only its latest spot checks, so that a class can mend."""
        results = defaultdict(list)
        for each in self.spot_checks():
            results[each.true_class_id].append(each.right)
        latest = {id: own[:_SPOT_CHECKS_OF_A_CLASS] for id, own in results.items()}
        return {
            id: Accuracy(value=sum(own) / len(own), n=len(own), source="feedback")
            for id, own in latest.items()
        }

    def count_answers(self, sums: Mapping[str, float], new_classes: Iterable[int]) -> None:
        """Adds to `total`, and to a class's `answers:ID` and `confidence:ID`."""
        writes = self._redis.pipeline()
        writes.eval(_NOTE_CLASSES, 1, self._answers, *new_classes)
        for name, amount in sums.items():
            writes.hincrbyfloat(self._answers, name, amount)
        writes.execute()

    def answer_sums(self) -> defaultdict[str, float]:
        stored = self._redis.hgetall(self._answers)
        return defaultdict(float, {name: float(text) for name, text in stored.items()})

    def never_answered(self, version: Version) -> dict[int, int]:
        """For each class that was never the answer, the images classified since it went live."""
        sums = self.answer_sums()
        return {
            each.id: round(sums["total"] - sums.get(f"start:{each.id}", sums["total"]))
            for each in version.classes
            if not sums[f"answers:{each.id}"]
        }

    def count_trial(self, trial: int, counts: Mapping[str, int]) -> None:
        """Adds to `answered`, to `agreed`, and to a `LIVE:TRIAL` of two class ids that differed."""
        writes = self._redis.pipeline()
        for name, count in counts.items():
            writes.hincrby(f"{self._prefix}trial:{trial}", name, count)
        writes.execute()

    def trial_counts(self, trial: int) -> Counter[str]:
        """What `count_trial` has added up, and the photos with feedback by their `Pair`."""
        stored = self._redis.hgetall(f"{self._prefix}trial:{trial}")
        return Counter({name: int(text) for name, text in stored.items()})

    def lost_and_gained(self, trial: int) -> tuple[int, int]:
        lost, gained = self._redis.hmget(f"{self._prefix}trial:{trial}", "lost", "gained")
        return int(lost or 0), int(gained or 0)

    def _all_spot_checks(self) -> list[CheckedAnswer]:
        checks = map(CheckedAnswer.model_validate_json, self._redis.hvals(self._spot_checks))
        return sorted(checks, key=lambda each: each.checked_at, reverse=True)


def _accuracies(counts: Mapping[str, str]) -> Accuracies:
    def accuracy(*ages: str) -> Accuracy | None:
        right, wrong = (
            sum(int(counts.get(f"{age}:{answer}", 0)) for age in ages)
            for answer in ("right", "wrong")
        )
        n = right + wrong
        return Accuracy(value=right / n, n=n, source="feedback") if n else None

    return Accuracies(all=accuracy("old", "new"), old=accuracy("old"), new=accuracy("new"))
