"""The confidence from which answers are right as often as an operator has asked for."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from everclass_core.inference.head import Floats
from everclass_core.records.catalog import Source
from everclass_core.records.versions import Promise

RISK = 0.1
"""The most often that a promise may be false: it holds with 90% certainty."""

Flags = NDArray[np.bool_]


def images_needed(precision: float, risk: float = RISK) -> int:
    """The fewest images that can show a precision, which they do if all are answered rightly."""
    return math.ceil(math.log(risk) / math.log(precision))


def make_promise(
    precision: float,
    confidence: Floats,
    right: Flags,
    unknown: Flags,
    source: Source,
    floor: float = 0,
) -> Promise:
    """Finds the lowest threshold at which held-out images show `precision`, and words the verdict.

    The precision that was merely observed would fall short on other images half of the time.
    """
    n, order = len(right), np.argsort(-confidence[~unknown], kind="stable")
    ranked, hits = confidence[~unknown][order], right[~unknown][order].cumsum()
    # Equal confidences are accepted together, so only the last of them can be a threshold.
    (ends,) = np.nonzero(np.diff(ranked, append=-1) < 0)
    taken = _most_accepted(precision, ends + 1, hits[ends]) if len(ends) else 0
    wanted = f"{100 * precision:g}%"
    none = Promise(
        precision=precision, verdict="out_of_reach", accept_from=None, coverage=0, n=n,
        source=source, message="", falls_back=True,
    )  # fmt: skip
    if n < (needed := images_needed(precision)):
        return none.but(
            verdict="too_few_images",
            message=f"{wanted} cannot be promised on {n} held-out images, so the default floor "
            f"decides what is accepted. It takes at least {needed}: upload more with --split test.",
        )
    if not taken:
        return none.but(
            message=f"No threshold shows {wanted} on the {n} held-out images, so the default "
            "floor decides what is accepted. Check their labels, upload more, or ask for less."
        )
    start = float(ranked[taken - 1])
    found = none.but(accept_from=start, falls_back=False, coverage=round(taken / n, 4))
    figures = f"{found.coverage:.1%} of {n} held-out images are accepted"
    if source == "upload":
        # A threshold that rests on flattering photos may raise the default floor, but not lower it.
        if start < floor:
            found, figures = none, f"the default floor decides. {n} held-out images show it"
        return found.but(
            verdict="optimistic",
            message=f"{wanted} is not promised: {figures}, but some were held out of training "
            "uploads and nearly repeat what was learned. Upload photos of every class from another "
            "occasion with --split test.",
        )
    return found.but(
        verdict="promised", message=f"{wanted} is promised for images of known classes: {figures}."
    )


def _most_accepted(precision: float, taken: NDArray[np.intp], hits: NDArray[np.intp]) -> int:
    """How many images the lowest threshold that passes accepts; 0 if none passes.

    Each threshold, from the highest down, accepts `taken` images of which `hits` are right. Were
    all of them tried, one would too often pass by luck. This is fixed-sequence testing instead: a
    walk down the thresholds ends at the first that fails an exact binomial test. So that a few
    confident mistakes do not end it all, a walk starts at each doubling of the images, and the
    walks share the risk.
    """
    walks = 1 + round(math.log2(max(1, taken[-1] / images_needed(precision))))
    risk = RISK / walks
    passes = np.append(bdtrc(hits - 1, taken, precision) <= risk, False)
    sizes = np.geomspace(images_needed(precision, risk), taken[-1], walks).round()
    starts = [start for start in np.searchsorted(taken, sizes) if passes[start]]
    return max((int(taken[start + passes[start:].argmin() - 1]) for start in starts), default=0)
