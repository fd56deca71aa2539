"""From a finished phase to a version: its classes, its scores and the gate's verdict."""

from everclass_core.index.catalog import held_out_images
from everclass_core.index.store import Index
from everclass_core.index.versions import Candidate
from everclass_core.records import Evaluation, Preprocessing, Version, VersionClass
from everclass_training.worker.evaluation import Evaluator, Predictions
from everclass_training.worker.gate import accuracy_fault, export_fault
from everclass_training.worker.messages import PhaseResult


def judge(
    index: Index,
    evaluator: Evaluator,
    result: PhaseResult,
    live: Version | None,
    max_forgetting: float,
) -> Candidate:
    version = _version_of(index, result, live)
    images = held_out_images(index, version.covers, result.base.classes)
    # The gate leaves out the new batches' own held-out images: their labels are what is in doubt.
    gate_images = held_out_images(index, live.covers, _ids(live)) if live else {}
    evaluation, predictions = evaluator.evaluate(version, images | gate_images)
    fault = export_fault(result.export_error)
    if live and not fault:
        _, live_predictions = evaluator.evaluate(live, gate_images, index.evaluations[live.id])

        def right(answers: Predictions) -> list[bool]:
            return [answers[digest] == image.class_id for digest, image in gate_images.items()]

        same_classes = len(version.classes) == len(live.classes)
        fault = accuracy_fault(
            right(live_predictions), right(predictions), max_forgetting, same_classes=same_classes
        )
    return Candidate(result.base, result.exemplars, version.but(rejected=fault), evaluation)


def score_again(index: Index, evaluator: Evaluator, live: Version) -> Evaluation:
    images = held_out_images(index, live.covers, _ids(live))
    return evaluator.evaluate(live, images, index.evaluations[live.id])[0]


def _ids(version: Version) -> list[int]:
    return [each.id for each in version.classes]


def _version_of(index: Index, result: PhaseResult, live: Version | None) -> Version:
    steps = {each.id: each.step for each in live.classes} if live else {}
    next_step = max(steps.values(), default=0) + 1
    return Version(
        trunk_onnx=result.base.trunk_onnx,
        top_onnx=result.base.top_onnx,
        head=result.head,
        preprocessing=Preprocessing(size=result.base.image_size),
        classes=[
            VersionClass(id=each.id, label=each.label, step=steps.get(each.id, next_step))
            for each in index.classes.many(result.base.classes).values()
        ],
        covers=result.base.absorbed,
    )
