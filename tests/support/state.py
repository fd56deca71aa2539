"""Building state through the index's own steps, with a model small enough to write by hand."""

import numpy as np
from onnx import TensorProto, helper

from everclass_core.blobs.files import digest_of
from everclass_core.index.actions import promotion
from everclass_core.index.actions.uploads import add_batch
from everclass_core.index.catalog.arrivals import Upload
from everclass_core.index.jobs import claims
from everclass_core.index.versions import publishing
from everclass_core.inference.head import LinearHead, unit
from everclass_core.records.jobs import Lane
from everclass_core.records.scores import Evaluation
from everclass_core.records.versions import UNNUMBERED, Base, Preprocessing, Version, VersionClass
from tests.support.pictures import COLOURS


def upload(index, counts, split="train", salt=""):
    """Indexes made-up digests, `counts[label]` of them. The same salt gives the same ones."""
    uploads = [
        Upload(f"{label}/{n}", label, digest_of(f"{salt}{split}{label}{n}".encode()))
        for label, count in counts.items()
        for n in range(count)
    ]
    return add_batch(index, uploads, [], split, "test")


def _graph(nodes, input_type, input_shape):
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", input_type, input_shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", 3])],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    return model.SerializeToString()


MEAN_COLOUR = _graph(
    [
        helper.make_node("Cast", ["x"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Constant", [], ["axes"], value_ints=[1, 2]),
        helper.make_node("ReduceMean", ["floats", "axes"], ["y"], keepdims=0),
    ],
    TensorProto.UINT8,
    ["n", 8, 8, 3],
)
IDENTITY = _graph([helper.make_node("Identity", ["x"], ["y"])], TensorProto.FLOAT, ["n", 3])


def colour_base(blobs, **changes):
    """Its embedding is an image's mean colour."""
    base = Base(
        recipe={"name": "colours", "head": {}},
        origin="colours",
        pretrained=True,
        frozen=False,
        image_size=8,
        trunk_weights="",
        trunk_onnx=blobs.put(MEAN_COLOUR),
        learner_weights="",
        top_onnx=blobs.put(IDENTITY),
        export_error=0,
    )
    return base.but(**changes)


def colour_head(blobs, colours):
    directions = unit(np.array([COLOURS[colour] for colour in colours], np.float32))
    head = LinearHead(20 * directions, np.zeros(len(colours), np.float32), directions)
    return blobs.put(head.to_bytes())


def claim_phase(index, lease_seconds=60):
    """As for a recipe that makes no quick versions."""
    while passing := claims.claim(index, Lane.HEAD, 60):
        if not passing.jobs:
            scored = Evaluation(revision=index.revision())
            publishing.save_evaluation(index, passing, index.current.get(), scored)
        claims.finish(index, passing)
    return claims.claim(index, Lane.PHASE, lease_seconds)


def publish_phase(index, blobs, claim, **changes):
    """A model that tells the claim's classes, which are colours, by an image's mean colour."""
    snapshot = publishing.Snapshot.of(index, claim.batches)
    covers = snapshot.covers
    steps = {}
    for step, batch in enumerate(index.batches.many(covers).values(), start=1):
        steps = dict.fromkeys(batch.training_by_class, step) | steps
    # The newest class comes first, so that no two versions share the order of their outputs.
    classes = [VersionClass(id=id, label=index.classes[id].label, step=steps[id]) for id in steps]
    base = colour_base(blobs, id=UNNUMBERED, phases=1, classes=list(steps), absorbed=covers)
    version = Version(
        trunk_onnx=base.trunk_onnx,
        top_onnx=base.top_onnx,
        head=colour_head(blobs, [each.label for each in classes]),
        rows=list(steps),
        preprocessing=Preprocessing(size=8),
        classes=classes,
        covers=covers,
    )
    exemplars, evaluation = {id: [] for id in steps}, Evaluation(revision=snapshot.revision)
    candidate = publishing.Candidate(base, exemplars, version.but(**changes), evaluation)
    return publishing.publish(index, claim, snapshot, candidate)


def publish_next(index, blobs, **changes):
    return publish_phase(index, blobs, claim_phase(index), **changes)


def roll_back(index, **options):
    return promotion.roll_back(index, "test", **options).after


def promote(index, version):
    return promotion.promote(index, version, "test").after


def job_states(index):
    return [index.jobs[number].state for number in range(1, len(index.jobs) + 1)]
