"""One recipe's life under `everclass up`. Each finding is a pair: what ran, and where."""

import re

import numpy as np

from benchmarks.performance.made_up import offline_recipe
from everclass import Client
from everclass.local.supervisor import state_of
from everclass_core.blobs.store import Store
from everclass_core.imaging.decoding import decode
from everclass_core.index.transactions.index import Index
from everclass_core.settings import Settings
from everclass_training.recipes.recipe import load_recipe
from tests.gpu_check.operators import run_profiled
from tests.support.pictures import photos, shades
from tests.support.processes import Up, eventually
from tests.support.traffic import constant_traffic

UPLOADS = (("red", "green"), ("blue",))
IMAGES, EPOCHS = 10, 2
UNSEEN = {colour: shades(colour, [IMAGES])[0] for upload in UPLOADS for colour in upload}


def exercise(source, device, folder):
    recipe, data = load_recipe(source, cuda=device == "cuda"), folder / "data"
    phases = () if recipe.frozen else ("first", "later")
    short = (f"schedule.{phase}_epochs = {EPOCHS}" for phase in phases)
    file = offline_recipe(source, folder / "gpu-check.toml", *short)
    settings = {"device": device, "max_forgetting": 100, "lease_seconds": 60}
    with Up(data, "--recipe", file, **settings) as up, Client(up.url) as client:
        first = _learn(client, UPLOADS[0])
        yield f"serving version {first}", client.status().provider
        # A GPU gets enough clients for batches to form. On a CPU they would starve the phase.
        clients, pause = (8, 0.05) if device == "cuda" else (1, 1)
        with constant_traffic(up.url, UNSEEN["red"], clients, pause=pause) as answers:
            _await_answer(answers, first)
            second = _learn(client, UPLOADS[1])
            _await_answer(answers, second)
            yield f"serving version {second}, swapped in under load", client.status().provider
            if device == "cuda" and recipe.backbone.precision == "auto":
                yield _in_float16(client), client.status().provider
            predictions = client.classify(*UNSEEN.values()).predictions
            yield from _operators(data, device)
            client.promote(first)
            _await_answer(answers, first)
        what = f"serving version {first} again; none of {len(answers)} requests failed"
        yield what, client.status().provider
    yield from _logged(data / "logs", recipe)
    labels = [each.label for each in predictions]
    # A few steps from scratch teach nothing, so only fixed features are held to the answers.
    assert labels == list(UNSEEN) or not recipe.backbone.pretrained, f"the answers were {labels}"


def _learn(client, colours):
    """Returns the version that the job ends with, once it is served."""
    files = {name: data for each in colours for name, data in photos(each, range(IMAGES)).items()}
    job = client.wait(client.upload(files).job)
    assert job.state == "succeeded", job.error
    assert not job.quick or job.quick.outcome == "promoted", f"the quick version: {job.quick}"
    version = (job.full or job.quick).version

    def served():
        status = client.status()
        assert not status.load_error, status.load_error
        return status.serving_version == version

    eventually(served)
    return version


def _in_float16(client):
    """Waits for the variant to be judged and timed. It may lose, but it must run."""
    waiting = re.compile("has judged|while a worker|yet to be")
    eventually(lambda: not waiting.search(client.status().precision_reason))
    status = client.status()
    broken = re.search("does not load|could be made|other results", status.precision_reason)
    assert not broken, status.precision_reason
    return f"serving in {status.precision}: {status.precision_reason}"


def _await_answer(answers, version):
    eventually(lambda: answers and answers[-1]["model_version"] == version, seconds=60)


def _operators(data, device):
    with state_of(Settings(), data) as settings:
        version, blobs = Index(settings).live_version(), Store(settings)
    batch = np.stack([decode(image, version.preprocessing.size) for image in UNSEEN.values()])
    for name, digest in (("trunk", version.trunk_onnx), ("top", version.top_onnx)):
        batch, by_provider = run_profiled(blobs.get(digest), batch, device, data)
        for provider, kinds in by_provider.items():
            named = f": {', '.join(sorted(set(kinds)))}" if len(set(kinds)) < 6 else ""
            yield f"{len(kinds)} operators of the {name}{named}", provider


def _logged(logs, recipe):
    """Where each phase trained, and every warning that something was left to the CPU."""
    phases = re.findall(r"trained on ([\w:]+)", (logs / "worker.log").read_text())
    assert phases or recipe.frozen, "the worker's log tells of no phase"
    for number, device in enumerate(phases, 1):
        yield f"training phase {number}", device
    for role in ("service", "worker"):
        text = (logs / f"{role}.log").read_text()
        for message in sorted(set(re.findall(r'"message": "([^"]*on the CPU[^"]*)"', text))):
            yield f"the {role} warns: {message}", "cpu"
