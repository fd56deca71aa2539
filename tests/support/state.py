"""Building state through the index's own steps, with a model small enough to write by hand."""

import numpy as np
from onnx import TensorProto, helper

from everclass_core.blobs import digest_of
from everclass_core.head import LinearHead, unit
from everclass_core.index import claims, versions
from everclass_core.index.catalog import Upload, add_batch
from everclass_core.records import (
    Accuracies,
    Base,
    Evaluation,
    Preprocessing,
    Version,
    VersionClass,
)
from tests.support.pictures import COLOURS


def upload(index, counts, split="train", salt=""):
    """Indexes made-up digests, `counts[label]` of them. The same salt gives the same ones."""
    uploads = [
        Upload(f"{label}/{n}", label, digest_of(f"{salt}{split}{label}{n}".encode()))
        for label, count in counts.items()
        for n in range(count)
    ]
    return add_batch(index, uploads, [], split)


def _graph(nodes, input_type, input_shape):
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", input_type, input_shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", 3])],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return model.SerializeToString()


MEAN_COLOUR = _graph(
    [
        helper.make_node("Cast", ["x"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["floats"], ["y"], axes=[1, 2], keepdims=0),
    ],
    TensorProto.UINT8,
    ["n", 8, 8, 3],
)
IDENTITY = _graph([helper.make_node("Identity", ["x"], ["y"])], TensorProto.FLOAT, ["n", 3])


def candidate(index, blobs, held, **changes):
    """A model that tells the claim's classes, which are colours, by an image's mean colour."""
    covers = [*(held.live.covers if held.live else []), *held.batches]
    steps = {}
    for step, batch in enumerate(index.batches.many(covers).values(), start=1):
        steps = dict.fromkeys(batch.training_classes, step) | steps
    # The newest class comes first, so that no two versions share the order of their outputs.
    classes = [VersionClass(step=step, **dict(index.classes[id])) for id, step in steps.items()]
    weight = 20 * unit(np.array([COLOURS[each.label] for each in classes], np.float32))
    graphs = {"trunk_onnx": blobs.put(MEAN_COLOUR), "top_onnx": blobs.put(IDENTITY)}
    version = Version(
        head=blobs.put(LinearHead(weight, np.zeros(len(classes), np.float32)).to_bytes()),
        preprocessing=Preprocessing(size=8),
        classes=classes,
        covers=covers,
        **graphs,
    )
    base = Base(
        recipe={},
        image_size=8,
        trunk_weights="",
        learner_weights="",
        classes=list(steps),
        absorbed=covers,
        **graphs,
    )
    evaluation = Evaluation(accuracy=Accuracies(), predictions=blobs.put(b"{}"))
    return versions.Candidate(base, {id: [] for id in steps}, version.but(**changes), evaluation)


def publish_next(index, blobs, **changes):
    held = claims.claim(index, 60)
    return versions.publish(index, held, candidate(index, blobs, held, **changes))
