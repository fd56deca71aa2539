"""import-linter reads the source; these watch what a process really loads."""

import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("everclass.main", {"torch", "bentoml", "celery", "redis", "onnxruntime", "numpy", "PIL"}),
        ("everclass_serving.service", {"torch", "everclass_training", "scipy.stats"}),
        ("everclass_training.worker.app", {"torch", "bentoml", "scipy.stats"}),
        ("everclass_training.benchmark.run", {"bentoml", "celery", "redis"}),
    ],
)
def test_a_module_leaves_out(module, unwanted):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert module in loaded
    assert not loaded & unwanted


def test_only_the_engine_imports_onnx_runtime():
    sources = Path(__file__).parents[2].glob("*/everclass*/**/*.py")
    importing = re.compile(r"^\s*(import|from) onnxruntime\b", re.MULTILINE)
    assert [each.name for each in sources if importing.search(each.read_text("utf-8"))] == [
        "engine.py"
    ]
