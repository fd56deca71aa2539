"""Versions as the console lists them: enough to choose one, at a size that suits polling."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, Self

from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.jobs.queue import unfinished_jobs
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State
from everclass_core.index.upgrades import origins_from_log
from everclass_core.records.record import Record
from everclass_core.records.scores import Accuracies
from everclass_core.records.versions import Origin, Version

VersionState = Literal["live", "waiting", "retired", "rejected", "kept"]

_LABELS_SHOWN = 3


class SomeLabels(Record):
    first: list[str]
    count: int

    @classmethod
    def of(cls, labels: list[str]) -> Self:
        return cls(first=labels[:_LABELS_SHOWN], count=len(labels))


class Cause(Record):
    """Why a version that no job made exists."""

    cause: str
    is_copy: bool  # an edit or a promotion stored a version again, with the classes as they were
    copy_of: int | None  # the version that was promoted


class VersionRow(Record):
    version: int
    kind: Literal["full", "quick"]
    state: VersionState
    rejected: str | None
    made_for: list[int]
    origin: Cause | None
    classes: int
    newest: SomeLabels
    lacks: SomeLabels  # of the live version's classes
    accuracy: Accuracies
    provisional: bool  # a worker has yet to score some of its held-out images
    feedback: Accuracies
    created_at: datetime


def version_rows(index: Index, numbers: Sequence[int]) -> list[VersionRow]:
    feedback = dict(zip(numbers, index.traffic.feedback_accuracies(numbers), strict=True))

    def read(state: State) -> list[VersionRow]:
        versions, catalog = [*state.versions.many(numbers).values()], Catalog(state)
        catalog.classes.all()  # one read, in place of one for each class
        live, evaluations = state.live_version(), state.evaluations.many(numbers)
        states, origins = _states(state, versions), origins_from_log(state, versions)
        in_service = {each.id: each.label for each in live.classes} if live else {}
        rows = []
        for version in (each for each in versions if each.id in evaluations):
            newest, own = version.new_class_ids, {each.id for each in version.classes}
            known = own | {catalog.successor(each) for each in own - in_service.keys()}
            lacks = [label for each, label in in_service.items() if each not in known]
            rows.append(
                VersionRow(
                    version=version.id,
                    kind=version.kind,
                    state=states[version.id],
                    rejected=version.rejected,
                    made_for=version.made_for or [],
                    origin=_cause(state, version.origin or origins.get(version.id, Origin())),
                    classes=len(own),
                    newest=SomeLabels.of([c.label for c in version.classes if c.id in newest]),
                    lacks=SomeLabels.of(lacks),
                    accuracy=evaluations[version.id].accuracy,
                    provisional=evaluations[version.id].provisional,
                    feedback=feedback[version.id],
                    created_at=version.created_at,
                )
            )
        return rows

    return index.read(read) if numbers else []


def _states(state: State, versions: list[Version]) -> dict[int | None, VersionState]:
    stages = [stage for job in unfinished_jobs(state) for stage in (job.quick, job.full) if stage]
    return {
        **{each.id: "rejected" if each.rejected else "kept" for each in versions},
        **{stage.version: "waiting" for stage in stages if stage.outcome == "ready"},
        **dict.fromkeys(state.retired.all(), "retired"),
        state.current.get(): "live",
    }


def _cause(state: State, origin: Origin) -> Cause | None:
    if origin.action is None:
        return Cause(cause=origin.refit, is_copy=False, copy_of=None) if origin.refit else None
    entry = state.log[origin.action]
    return Cause(cause=f"{entry.action}: {entry.detail}", is_copy=True, copy_of=origin.promoted)
