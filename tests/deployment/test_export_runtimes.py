"""Exports of real backbones in the oldest runtimes that the docs name, installed as on a device."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from everclass.edge import read_image
from everclass_core.inference.engine import Engine
from everclass_core.inference.head import LinearHead, unit
from everclass_core.records.versions import Preprocessing
from everclass_training.learning.learner import Learner
from everclass_training.recipes.recipe import load_recipe
from everclass_training.worker.child.export import export_top, export_trunk
from tests.support.compose import ROOT
from tests.support.image_forms import image_forms
from tests.support.learning import CPU, recipe_file
from tests.support.pictures import encode, write_files
from tests.support.service import client_of_own_service
from tests.support.state import publish_next, upload

pytestmark = pytest.mark.deployment

IN_ONNX_RUNTIME = """
import onnxruntime
session = onnxruntime.InferenceSession("all.onnx")
def run(image):
    return session.run(["probabilities", "class_id"], {"image": image})
"""
IN_OPENCV = """
import cv2
net = cv2.dnn.readNetFromONNX("numeric.onnx")
def run(image):
    net.setInput(image)
    probabilities, *_, class_id = net.forward(net.getUnconnectedOutLayersNames())
    return probabilities, class_id
"""
ON_EVERY_FILE = """
import json, pathlib, sys, numpy
from everclass.edge import read_image
images = [read_image(file, int(sys.argv[1])) for file in sorted(pathlib.Path("images").iterdir())]
answers = map(run, [*images, numpy.load("not-resized.npy")])
print(json.dumps([[each[0].tolist() for each in answer] for answer in answers]))
"""
RUNTIMES = {
    "onnxruntime==1.15.0 numpy<2": IN_ONNX_RUNTIME,
    "opencv-python-headless==5.1.0.95": IN_OPENCV,
}


@pytest.fixture(scope="module")
def devices(tmp_path_factory):
    """For each runtime, a folder that holds it, `everclass-slim[edge]` and nothing else."""
    if sys.version_info >= (3, 12):
        pytest.skip("ONNX Runtime 1.15 has no wheel for this Python")
    folders = {packages: tmp_path_factory.mktemp("device") for packages in RUNTIMES}
    for packages, folder in folders.items():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target"]
        subprocess.run([*install, folder, f"{ROOT / 'slim'}[edge]", *packages.split()], check=True)
    return folders


@pytest.mark.parametrize("method", ["default", "small"])
def test_old_runtimes_answer_as_the_service_does(devices, settings, index, blobs, tmp_path, method):
    recipe = load_recipe(method if method == "small" else str(recipe_file(tmp_path, method)))
    backbone, size = Learner.start(recipe, CPU).backbone, recipe.backbone.image_size
    graphs = export_trunk(backbone, "float32"), export_top(backbone, "float32")
    forms = image_forms()
    trunk, top = map(Engine("cpu").load, graphs)
    examples = [read_image(forms[name], size) for name in ("PNG", "CMYK", "counts, colour")]
    means = unit(top(trunk(np.concatenate(examples))))
    weight = 5 * unit(means - means.mean(axis=0))
    head = LinearHead(weight, -weight @ means.mean(axis=0), means).to_bytes()
    stored = dict(
        zip(("trunk_onnx", "top_onnx", "head"), map(blobs.put, (*graphs, head)), strict=True)
    )
    upload(index, {"red": 5, "green": 5, "blue": 5})
    publish_next(index, blobs, preprocessing=Preprocessing(size=size), **stored)
    noise = np.random.default_rng(0).integers(0, 256, (1, 330, 250, 3), np.uint8)
    np.save(tmp_path / "not-resized.npy", noise)
    write_files(tmp_path / "images", {f"{at:03}": data for at, data in enumerate(forms.values())})
    with client_of_own_service(settings, precision="float32") as client:
        for outputs in ("all", "numeric"):
            labels = client.export(tmp_path / f"{outputs}.onnx", outputs=outputs).labels
        served = client.classify(*forms.values(), encode(Image.fromarray(noise[0]))).predictions

    for packages, program in RUNTIMES.items():
        printed = subprocess.check_output(
            [sys.executable, "-S", "-c", program + ON_EVERY_FILE, str(size)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(devices[packages])},
        )
        answers = zip([*forms, "not resized"], json.loads(printed), served, strict=True)
        for form, (probabilities, class_id), expected in answers:
            assert dict(zip(labels, probabilities, strict=True)) == pytest.approx(
                {guess.label: guess.confidence for guess in expected.top},
                abs=0.02 if form == "not resized" else 2e-3,
            ), (packages, form)
            assert class_id == expected.class_id, (packages, form)
