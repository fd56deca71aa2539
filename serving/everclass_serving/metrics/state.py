"""A classifier's state, read from the index at each scrape: all replicas say the same."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from everclass_core.index.jobs.queue import unfinished_jobs, with_progress
from everclass_core.records.jobs import Lane
from everclass_core.records.record import utc_now
from everclass_core.records.versions import Version
from everclass_serving.context import Context
from everclass_serving.evidence.assessor import Assessment
from everclass_serving.evidence.spot_checks import production_accuracy

_Labels = TypeVar("_Labels", bound=tuple[str, ...])


class StateMetrics:
    def __init__(self, context: Context, *, named: bool, classes_shown: int) -> None:
        """Without `named`, classes go by their ids, for callers with no key. `classes_shown` of
        each kind have series of their own."""
        self._named = named
        self._shown = classes_shown
        self._assessment = context.assessor.live
        self._review = context.review
        self._index = context.index

    def collect(self) -> list[Metric]:
        live = self._index.live_version()
        return [
            *self._work(),
            *self._kept(),
            *(self._model(live) if live else ()),
            *(self._production(live) if live else ()),
            *(self._readiness(found) if (found := self._assessment()) else ()),
        ]

    def _model(self, live: Version) -> Iterator[Metric]:
        index = self._index
        scores, base = index.evaluations[live.id], index.bases[live.base]
        held_out = [(name, each) for name, each in scores.accuracy if each]
        (feedback,) = index.traffic.feedback_accuracies([live.id])
        fed_back = [(name, each) for name, each in feedback if each]
        labels = self._labels(live)
        yield gauge("model_version", "The live version.", live.id)
        yield gauge("model_classes", "The classes that it knows.", len(live.classes))
        yield gauges(
            "accuracy",
            "On held-out images.",
            ["classes"],
            {(name,): each.value for name, each in held_out},
        )
        yield gauges(
            "feedback_accuracy",
            "On feedback.",
            ["classes"],
            {(name,): each.value for name, each in fed_back},
        )
        yield gauges(
            "accuracy_images",
            "Images that each accuracy rests on. An upload source makes it optimistic.",
            ["classes", "source"],
            {(name, each.source): each.n for name, each in held_out + fed_back},
        )
        yield gauges(
            "step_accuracy",
            "By the step in which a class arrived.",
            ["step", "source"],
            {(step, each.source): each.value for step, each in scores.by_step.items()},
        )
        yield gauges(
            "worst_class_accuracy",
            "Of the ten worst classes.",
            ["label", "source"],
            {(labels[c.class_id], c.accuracy.source): c.accuracy.value for c in scores.worst},
        )
        yield gauge("forgetting", "Accuracy lost on the first step's classes.", scores.forgetting)
        (verdicts,) = index.variants.verdicts([live])
        yield gauges(
            "variant_passed",
            "Whether the live version may be served in this precision.",
            ["precision"],
            {(each.precision,): each.passed for each in verdicts},
        )
        yield gauge("exemplars", "Images that the next phase replays.", base.exemplar_count)
        yield gauge("exemplar_bytes", "Their size.", base.exemplar_bytes)

    def _labels(self, version: Version) -> dict[int, str]:
        """By class id, the newest first."""
        classes = sorted(version.classes, key=lambda each: -each.id)
        return {c.id: c.label if self._named else f"class {c.id}" for c in classes}

    def _production(self, live: Version) -> Iterator[Metric]:
        found = production_accuracy(self._index, live)
        rates = {age: rate for age in ("all", "old", "new") if (rate := getattr(found, age))}
        for name, field, meaning in (
            ("production_accuracy", "value", "On the last 30 days' spot checks."),
            ("production_accuracy_low", "low", "The start of its 95% interval."),
            ("production_accuracy_high", "high", "The end of its 95% interval."),
            ("spot_checks", "n", "How many it rests on."),
        ):
            values = {(age,): getattr(rate, field) for age, rate in rates.items()}
            yield gauges(name, meaning, ["classes"], values)
        yield gauge("unchecked_classes", "Classes that no spot check covers.", len(found.unchecked))
        sums, labels = self._index.traffic.answer_sums(), self._labels(live)
        busiest = sorted(labels, key=lambda id: -sums[f"answers:{id}"])
        shown = {*busiest[: self._shown], *[*labels][: self._shown]}
        for name, meaning in (
            (
                "answers",
                "Answers of all replicas, less the unknown. The newest and busiest classes.",
            ),
            ("confidence", "The sum of those answers' confidences."),
        ):
            family = CounterMetricFamily(f"everclass_class_{name}", meaning, labels=["id", "label"])
            for id in sorted(shown):
                family.add_metric([str(id), labels[id]], sums[f"{name}:{id}"])
            yield family

    def _readiness(self, found: Assessment) -> Iterator[Metric]:
        labels, unscored = self._labels(found.version), set(found.unscored)
        groups = {
            state: [label for id, label in labels.items() if found.readiness[id].state == state]
            for state in ("ready", "unproven", "weak")
        }
        counts = {(state,): len(own) for state, own in groups.items()}
        yield gauges("classes", "Live classes by their readiness.", ["state"], counts)
        yield gauge("unscored_classes", "Classes that no accuracy covers.", len(unscored))
        groups["unscored"] = [
            labels[c.id] for c in found.version.classes[::-1] if c.label in unscored
        ]
        yield gauges(
            "class_in_doubt",
            "The newest classes that are weak, unproven or unscored.",
            ["label", "state"],
            {(x, k): 1 for k, own in groups.items() if k != "ready" for x in own[: self._shown]},
        )

    def _kept(self) -> Iterator[Metric]:
        queue, (groups, _) = self._review.queue, self._review.groups()
        new = [len(each.images) for each in groups if each.likely_new]
        yield gauge("review_images", "Classified images that are kept.", len(queue))
        yield gauge("review_bytes", "Their size.", queue.size())
        yield gauge("new_groups", "Groups of them that are likely a new class.", len(new))
        yield gauge("largest_new_group", "Its images.", max(new, default=0))

    def _work(self) -> Iterator[Metric]:
        index = self._index
        jobs = [with_progress(index, job) for job in unfinished_jobs(index)]
        totals = index.totals.all()
        states = [job.state for job in jobs]
        running: dict[str, float] = {
            job.awaits: job.progress for job in jobs if job.state == "running"
        }
        ages = [(utc_now() - job.queued_at).total_seconds() for job in jobs if job.queued_at]
        phase = index.progress(Lane.PHASE).get()
        yield gauge("held_batches", "Batches held for their labels.", len(index.held_jobs.all()))
        yield gauge("paused", "Whether promotion is paused.", index.paused())
        yield gauges(
            "jobs",
            "Jobs that have not ended.",
            ["state"],
            {(each,): states.count(each) for each in ("waiting", "queued", "running", "ready")},
        )
        yield gauge(
            "oldest_job_seconds", "Age of the oldest queued or running job.", max(ages, default=0)
        )
        yield gauges(
            "job_progress",
            "Of the running job, else 0.",
            ["lane"],
            {(lane.value,): running.get(lane.value, 0) for lane in Lane},
        )
        loss = phase.loss if phase else None
        yield gauge("training_loss", "In the latest phase's last epoch.", loss)
        yield gauges(
            "time_to_live_seconds",
            "From upload to promotion, for the latest version of each kind.",
            ["kind"],
            {(k.value,): totals[key] for k in Lane if (key := f"seconds-to-live:{k}") in totals},
        )
        ended = CounterMetricFamily("everclass_jobs_ended", "Jobs by their end.", labels=["state"])
        for state in ("succeeded", "rejected", "failed", "cancelled"):
            ended.add_metric([state], totals.get(f"jobs:{state}", 0))
        yield ended
        yield CounterMetricFamily(
            "everclass_look_alikes", "New classes like a known one.", totals.get("look-alikes", 0)
        )


def gauge(name: str, meaning: str, value: float | None) -> Metric:
    return gauges(name, meaning, [], {} if value is None else {(): value})


def gauges(name: str, meaning: str, labels: list[str], values: Mapping[_Labels, float]) -> Metric:
    family = GaugeMetricFamily(f"everclass_{name}", meaning, labels=labels)
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family
