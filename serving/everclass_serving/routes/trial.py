from collections import Counter

from fastapi import APIRouter

from everclass_core.index.actions import trials
from everclass_core.index.transactions.index import Index
from everclass_core.inference.sequential import verdict_on
from everclass_core.records.scores import Accuracy
from everclass_core.records.trials import (
    Change,
    DifferingImage,
    PairedFeedback,
    Trial,
    TrialReport,
    WantedTrial,
)
from everclass_serving.context import Ctx
from everclass_serving.routes.common import Actor

router = APIRouter(prefix="/trial", tags=["trial"])

_MAX_LISTED = 100


@router.get("")
def get_trial(context: Ctx) -> TrialReport:
    """How the version on trial compares with the live one so far, or how the last trial ended."""
    context.classifier.trials.catch_up()
    context.classifier.trials.flush()
    context.review.expire()
    return _report(context.index, trials.latest(context.index))


@router.put("")
def start_trial(context: Ctx, actor: Actor, body: WantedTrial) -> TrialReport:
    """Run a kept version beside the live one: for a share of requests, or with 0 as a shadow.

    It replaces a trial of another version. One of the same version goes on, with the new share.
    """
    context.switcher.catch_up()
    context.switcher.load(body.version)
    trials.start(context.index, body, actor)
    trials.end_if_worse(context.index)
    return get_trial(context)


@router.delete("")
def stop_trial(context: Ctx, actor: Actor) -> TrialReport:
    """Let the live version answer alone again."""
    trials.stop(context.index, actor)
    return get_trial(context)


def _report(index: Index, trial: Trial) -> TrialReport:
    counts = index.traffic.trial_counts(trial.id)
    changes = Counter({change: count for change, count in counts.items() if ":" in change})
    compared, feedback = counts["agreed"] + changes.total(), _feedback(counts)
    by_image = index.review.differences(trial.id)
    kept = index.review.many(sorted(by_image)[:_MAX_LISTED]).values()
    names = {str(each.id): each.label for each in index.classes.all()}

    def labels(change: str) -> dict[str, str]:
        live, tried = change.split(":")
        return {"live_label": names[live], "trial_label": names[tried]}

    return TrialReport(
        **trial.model_dump(exclude={"message"}),
        message=trial.message or _standing(trial, feedback),
        live_version=index.current.get(),
        answered=counts["answered"],
        compared=compared,
        agreement=counts["agreed"] / compared if compared else None,
        changes=[Change(**labels(x), count=n) for x, n in changes.most_common(_MAX_LISTED)],
        differences=[DifferingImage(id=k.id, name=k.name, **labels(by_image[k.id])) for k in kept],
        feedback=feedback,
    )


def _feedback(counts: Counter[str]) -> PairedFeedback:
    both, lost, gained = counts["both"], counts["lost"], counts["gained"]
    n = both + lost + gained + counts["neither"]
    live, trial = (
        Accuracy(value=(both + own) / n, n=n, source="feedback") if n else None
        for own in (lost, gained)
    )
    verdict = verdict_on(lost, gained)
    return PairedFeedback(live=live, trial=trial, lost=lost, gained=gained, verdict=verdict)


def _standing(trial: Trial, feedback: PairedFeedback) -> str:
    role = f"It answers {100 * trial.share:g}% of requests" if trial.share else "It is a shadow"
    if feedback.verdict == "undecided":
        return f"{role}, and feedback has not shown it to be better or worse."
    return f"{role}, and feedback shows it to be {feedback.verdict} than the live version."
