from importlib.metadata import PackageNotFoundError, requires
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

BENTO = Path(__file__).parents[2] / "bento"


def requirements(name):
    return set((BENTO / name).read_text().splitlines()[1:])


def test_it_packs_what_the_plain_bento_packs():
    plain, gpu = (
        yaml.safe_load((BENTO / name).read_text())
        for name in ("bentofile.yaml", "bentofile.gpu.yaml")
    )
    plain["python"]["requirements_txt"] = "bento/requirements.gpu.txt"
    plain["envs"].append({"name": "EVERCLASS_DEVICE", "value": "cuda"})
    assert gpu == plain
    assert requirements("requirements.txt") < requirements("requirements.gpu.txt")


def test_it_pins_all_that_onnx_runtime_s_cuda_extras_bring():
    def needed_by(name):
        for each in map(Requirement, requires(name) or []):
            wanted = not each.marker or any(
                each.marker.evaluate({"extra": extra}) for extra in ("cuda", "cudnn")
            )
            if wanted and each.name.startswith("nvidia-"):
                yield from (each.name, *needed_by(each.name))

    try:
        needed = set(needed_by("onnxruntime-gpu"))
    except PackageNotFoundError:
        pytest.skip("NVIDIA's libraries are installed only on Linux x86-64")
    added = requirements("requirements.gpu.txt") - requirements("requirements.txt")
    assert {line.partition("==")[0] for line in added} == needed
