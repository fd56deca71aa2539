"""From answers to figures. Nothing here reads or runs anything."""

import functools
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from everclass_core.api.evidence import ClassScore, ClassShift, Mixup, Rate, Scores

_MAX_MIXUPS = 50


class Verdict(NamedTuple):
    label: str
    accepted: bool


Truth = Mapping[str, str]
"""A label for each image's id."""
Verdicts = Mapping[str, Verdict]


def rate(hits: int, n: int) -> Rate:
    """A share, with Wilson's 95% interval."""
    low, high = _binomial_test(hits, n).proportion_ci(method="wilson")
    return Rate(value=hits / n, n=n, low=low if hits else 0, high=high if hits < n else 1)


def mixups(pairs: Iterable[tuple[str, str]]) -> list[Mixup]:
    counts = Counter(pair for pair in pairs if pair[0] != pair[1])
    commonest = sorted(counts, key=lambda pair: (-counts[pair], pair))[:_MAX_MIXUPS]
    return [Mixup(label=one, taken_for=other, count=counts[one, other]) for one, other in commonest]


def right_images(truth: Truth, verdicts: Verdicts) -> set[str]:
    return {id for id, label in truth.items() if verdicts[id].label == label}


def score(version: int, known: Collection[str], truth: Truth, verdicts: Verdicts) -> Scores:
    right = right_images(truth, verdicts)
    accepted = {id for id in truth if verdicts[id].accepted}
    own, given = Counter(truth.values()), Counter(verdicts[id].label for id in truth)
    hits = Counter(truth[id] for id in right)
    classes = [
        ClassScore(
            label=label,
            recall=_rate_if_any(hits[label], own[label]),
            precision=_rate_if_any(hits[label], given[label]),
        )
        for label in sorted(own | given)
    ]
    return Scores(
        version=version,
        accuracy=_rate_if_any(len(right), len(truth)),
        coverage=_rate_if_any(len(accepted), len(truth)),
        accepted_precision=_rate_if_any(len(accepted & right), len(accepted)),
        classes=sorted(classes, key=lambda each: each.recall.value if each.recall else 2),
        confusions=mixups((label, verdicts[id].label) for id, label in truth.items()),
        never_predicted=[each for each in sorted(own) if each in known and not given[each]],
    )


def shifts(truth: Truth, right: set[str], other_right: set[str]) -> list[ClassShift]:
    own = Counter(truth.values())
    hits, other_hits, lost, gained = (
        Counter(truth[id] for id in ids)
        for ids in (right, other_right, other_right - right, right - other_right)
    )
    found = [
        ClassShift(
            label=label,
            recall=rate(hits[label], own[label]),
            other_recall=rate(other_hits[label], own[label]),
            lost=lost[label],
            gained=gained[label],
        )
        for label in sorted(lost | gained)
    ]
    return sorted(found, key=lambda each: each.recall.value - each.other_recall.value)


def mcnemar(lost: int, gained: int) -> float:
    """The p-value of McNemar's exact test."""
    return float(_binomial_test(lost, lost + gained).pvalue) if lost or gained else 1


@functools.lru_cache(maxsize=4096)  # a test takes a millisecond, and classes repeat their counts
def _binomial_test(hits: int, n: int) -> Any:
    from scipy.stats import binomtest  # slow to import, and few processes ever need it

    return binomtest(hits, n)


def _rate_if_any(hits: int, n: int) -> Rate | None:
    return rate(hits, n) if n else None
