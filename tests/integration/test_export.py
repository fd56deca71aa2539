"""Each family of backbones, from base 0 through a phase to the graphs that are served."""

import numpy as np
import onnx
import pytest
import safetensors.numpy
import torch
from scipy.special import softmax

from everclass_core.errors import Conflict
from everclass_core.inference.engine import Engine
from everclass_core.inference.head import LinearHead, unit
from everclass_core.records.versions import Preprocessing, Version, VersionClass
from everclass_serving.export.standalone import standalone_onnx
from everclass_training.learning.progress import silent
from everclass_training.recipes.recipe import load_recipe
from everclass_training.worker.child.export import export_error, export_top
from everclass_training.worker.child.messages import PhaseRequest, StartRequest
from everclass_training.worker.child.phase import run_phase, stored_learner
from everclass_training.worker.child.start import run_start
from everclass_training.worker.publishing.gate import MAX_EXPORT_ERROR
from everclass_training.worker.variants.quantizing import in_int8
from everclass_training.worker.workspace import pixel_reader
from tests.support.learning import CPU, Pupil, recipe_file
from tests.support.pictures import training_digits

load = Engine("cpu").load


def operations(blobs, digest):
    """Each node's kind, and each weight's type."""
    graph = onnx.load_from_string(blobs.get(digest)).graph
    types = {onnx.TensorProto.DataType.Name(each.data_type) for each in graph.initializer}
    return {node.op_type for node in graph.node} | types


@pytest.mark.parametrize(
    ("method", "dtype", "sign"),
    [
        ("default", "float32", "FLOAT"),
        ("default", "int8", "MatMulIntegerToFloat"),
        ("default", "float16", "FLOAT16"),
        ("vitil", "float32", "FLOAT"),
        ("d3former", "float32", "FLOAT"),
    ],
)
def test_the_exported_model_is_the_trained_one(
    settings, blobs, tmp_path, exports, method, dtype, sign
):
    recipe = str(recipe_file(tmp_path, method, f'[backbone]\nprecision = "{dtype}"'))
    start = run_start(StartRequest(recipe=recipe, starts=[], present=None, in_use=False), settings)
    assert start.start.export_error <= MAX_EXPORT_ERROR[dtype]
    images = {
        blobs.put(data): name.startswith("one") + 1
        for name, data in training_digits("zero", "one").items()
    }
    request = PhaseRequest(
        recipe=start.recipe, parent=start.start, exemplars={}, images=images, absorbed=[1]
    )
    result = run_phase(request, settings, silent, lambda: None)
    assert result.base.export_error <= MAX_EXPORT_ERROR[dtype]
    assert sign in operations(blobs, result.base.trunk_onnx)
    assert sign in operations(blobs, result.base.top_onnx)

    trunk, top = (load(blobs.get(each)) for each in (result.base.trunk_onnx, result.base.top_onnx))
    pixels = pixel_reader(blobs, result.base.image_size)(list(images))
    logits = LinearHead.from_bytes(blobs.get(result.base.head)).logits(top(trunk(pixels)))
    assert (logits.argmax(axis=1) + 1 == list(images.values())).mean() > 0.75
    if dtype == "float32":
        np.testing.assert_allclose(trunk.feed(top, pixels[:1]), top(trunk(pixels))[:1], atol=1e-2)

        int8_trunk = in_int8(blobs.get(result.base.trunk_onnx), pixels[:4])
        int8_top = in_int8(blobs.get(result.base.top_onnx), trunk(pixels[:4]))
        assert (b"MultiHeadAttention" in int8_top) == (method != "d3former")
        activations = (load(int8_trunk) if int8_trunk else trunk)(pixels)
        cosines = unit(load(int8_top)(activations)) * unit(top(trunk(pixels)))
        assert cosines.sum(axis=1).min() > 0.99

    if dtype == "float32":
        assert exports == ["activations", "embeddings"]  # the start's, and none for the phase
        trained = stored_learner(blobs, result.base, load_recipe(recipe), CPU, {}).backbone
        assert export_top(trained, dtype) == blobs.get(result.base.top_onnx)

    if result.embeddings:  # they are stored beside those that the served graphs compute
        shard = safetensors.numpy.load(blobs.get(result.embeddings))
        read = pixel_reader(blobs, result.base.image_size)
        served = [top(trunk(read([bytes(each).hex()])))[0] for each in shard["digests"]]
        np.testing.assert_allclose(unit(shard["embeddings"]), unit(np.stack(served)), atol=1e-3)

    version = Version(
        trunk_onnx=result.base.trunk_onnx,
        top_onnx=result.base.top_onnx,
        head=result.base.head,
        rows=[1, 2],
        preprocessing=Preprocessing(size=result.base.image_size),
        classes=[VersionClass(id=n, label=str(n), step=1) for n in (1, 2)],
        covers=[1],
    )
    alone = load(standalone_onnx(version, blobs))(pixels)
    np.testing.assert_allclose(alone, softmax(logits, axis=1), atol=0.05)

    untrained = Pupil(tmp_path / "other", method).learner.backbone
    with torch.no_grad():
        for given in (pixels, None):
            assert export_error(untrained, given, trunk(pixels), top) > MAX_EXPORT_ERROR[dtype]

    if dtype == "float32":  # as stores from before `auto` have it
        auto = str(recipe_file(tmp_path, method))
        same = StartRequest(recipe=auto, starts=[], present=result.base, in_use=True)
        assert run_start(same, settings).start is None

    other = StartRequest(recipe="small", starts=[], present=result.base, in_use=True)
    with pytest.raises(Conflict, match="rebuild"):
        run_start(other, settings)
