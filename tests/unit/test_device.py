import pytest
import torch

from everclass_core.errors import Unavailable
from everclass_training.learning.device import choose_device

NO_KERNELS = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def card(monkeypatch):
    """Makes torch see a card whose first kernel fails with the given words, if any."""

    def install(failure=None):
        def ones(*_, device):
            assert device == "cuda"
            if failure:
                raise torch.AcceleratorError(failure)
            return torch.tensor(1)

        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla P100")
        monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
        monkeypatch.setattr(torch, "ones", ones)

    return install


def test_a_card_that_works_is_used_unless_the_cpu_is_asked_for(card):
    card()
    chosen = [choose_device(wanted).type for wanted in ("auto", "cuda", "cpu")]
    assert chosen == ["cuda", "cuda", "cpu"]


def test_a_card_without_kernels_is_passed_over_or_refused_by_name(card, caplog):
    card(NO_KERNELS)
    assert choose_device("auto").type == "cpu"
    assert "no kernels for the Tesla P100" in caplog.text
    with pytest.raises(Unavailable, match="no kernels for the Tesla P100"):
        choose_device("cuda")


def test_a_full_card_does_not_send_a_phase_to_the_cpu(card):
    card("CUDA error: out of memory")
    with pytest.raises(RuntimeError, match="out of memory"):
        choose_device("auto")
