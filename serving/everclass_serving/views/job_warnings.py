"""Which of a job's warnings still hold. The job's record keeps them all."""

from collections.abc import Mapping

from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.senders import requested_use
from everclass_core.index.catalog.splits import is_learned
from everclass_core.index.transactions.schema import State
from everclass_core.records.catalog import Batch
from everclass_core.records.jobs import Job, JobWarning
from everclass_core.records.readiness import Readiness

_CLASSES_EXPLAINED = 3


class Warnings:
    def __init__(self, state: State, readiness: Mapping[int, Readiness]) -> None:
        """`readiness` is that of the live version's classes."""
        self._state, self._readiness = state, readiness
        self._catalog = Catalog(state)
        self._classes, self._images = self._catalog.by_identity(), self._catalog.image_counts()

    def standing(self, job: Job) -> list[JobWarning]:
        batch = self._state.batches[job.batch] if job.batch else None
        if batch and batch.state == "aside":  # only those that say why it was refused
            return job.warnings if job.state in ("rejected", "failed") else []
        current = map(self._restated, job.warnings)
        return [each for each in current if each and self._holds(each, job, batch)]

    def _restated(self, warning: JobWarning) -> JobWarning | None:
        """Words a warning of weak or unproven classes anew, for those that still are."""
        if warning.code not in ("weak_class", "unproven_class"):
            return warning
        told = [
            f"{self._state.classes[id].label!r} is {now.state} ({now.message})."
            for id in sorted(self._in_use(warning.labels))
            if (now := self._readiness.get(id)) and warning.code == f"{now.state}_class"
        ]
        if (rest := len(told) - _CLASSES_EXPLAINED) > 0:
            told[_CLASSES_EXPLAINED:] = [f"And {rest} more: see `everclass classes`."]
        return warning.but(message=" ".join(told)) if told else None

    def _holds(self, warning: JobWarning, job: Job, batch: Batch | None) -> bool:
        named, state = self._in_use(warning.labels), self._state
        ready = [self._readiness.get(each) for each in named]
        match warning.code:
            case "no_such_class":
                taught = self._catalog.taught_classes(b.id for b in self._catalog.batches_in_use())
                return not named <= taught
            case "class_fell" | "never_predicted":
                made = [each.version or 0 for each in (job.quick, job.full) if each]
                is_current = max(made, default=0) >= (state.current.get() or 0)
                return any(is_current or not each or each.state != "ready" for each in ready)
            case "look_alike":
                return len(self._in_use([warning.label or "", warning.looks_like or ""])) == 2
            case "no_quick_version":
                return job.state != "succeeded"
            case "damaged_image":
                image = state.images.find(warning.image or "")
                return not (image and image.class_by_batch)
            case "trained_on":
                return not any(
                    later.rebuild and later.state == "succeeded"
                    for later in state.jobs.many(range(job.id + 1, len(state.jobs) + 1)).values()
                )
            case "nothing_new" if batch:
                return not (batch.training_by_class or batch.held_out_by_class)
            case "other_split" if batch:
                return self._is_overruled(batch.id)
            case "near_duplicates" if batch:
                return self._has_copies(batch.id)
        return True

    def _in_use(self, labels: list[str]) -> set[int]:
        found = (self._classes.get(label) for label in labels)
        return {each.id for each in found if each and self._images[each.id]}

    def _sent_by(self, batch: int) -> set[str]:
        roles = (self._state.batch_images(batch, held_out=role).all() for role in (False, True))
        return set[str]().union(*roles)

    def _is_overruled(self, batch: int) -> bool:
        return any(
            (requested_use(image, batch).held_out == "test") != self._catalog.is_test_image(image)
            for image in self._state.images.many(self._sent_by(batch)).values()
        )

    def _has_copies(self, batch: int) -> bool:
        own, catalog = self._sent_by(batch), self._catalog
        pairs = [pair for each in self._state.copies.all() if own & {*(pair := each.split(":"))}]
        images = self._state.images.many(id for pair in pairs for id in pair)
        return any(
            catalog.is_test_image(images[copy]) and is_learned(catalog, images[original])
            for copy, original in pairs
        )
