"""import-linter reads the source; these watch what a process really loads."""

import subprocess
import sys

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
