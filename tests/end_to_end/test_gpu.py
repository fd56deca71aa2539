import pytest
import torch

from everclass import Client
from tests.support.learning import recipe_file
from tests.support.pictures import training_digits, unseen_digits
from tests.support.processes import Up

pytestmark = pytest.mark.gpu


@pytest.mark.timeout(900)
@pytest.mark.parametrize("method", ["default", "fast", "vitil", "d3former"])
def test_training_and_serving_both_run_on_cuda(tmp_path, method):
    assert torch.cuda.is_available(), "`make test-gpu` needs a CUDA device"
    recipe = method if method in ("default", "fast") else recipe_file(tmp_path, method)
    settings = {"device": "cuda", "max_forgetting": 100}
    with Up(tmp_path / "data", "--recipe", recipe, **settings) as up, Client(up.url) as client:
        for labels in (("zero", "one"), ("two",)):
            job = client.wait(client.upload(training_digits(*labels)).job)
            assert job.state == "succeeded", job.error
        answer = client.classify(*unseen_digits("zero").values())
        assert (answer.model_version, len(answer.predictions[0].top)) == (job.full.version, 3)
        assert client.status().provider == "CUDAExecutionProvider"
    assert (tmp_path / "data/logs/worker.log").read_text().count("trained on cuda") == 2
