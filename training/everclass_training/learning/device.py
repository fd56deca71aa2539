"""Choosing the device, and the arithmetic that suits it."""

import torch

from everclass_core.errors import Unavailable


def choose_device(wanted: str) -> torch.device:
    """`wanted` is auto, cpu or cuda."""
    if wanted != "cpu" and torch.cuda.is_available():
        torch.backends.cudnn.benchmark = True
        return torch.device("cuda")
    if wanted == "cuda":
        raise Unavailable(
            "no_cuda",
            "CUDA was asked for, but torch finds no GPU: check the NVIDIA driver, "
            "or set EVERCLASS_DEVICE=cpu.",
        )
    return torch.device("cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 on GPUs that have it in hardware; it needs no loss scaling."""
    enabled = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


def chunk_size(device: torch.device) -> int:
    """Images at a time when nothing is being learned. On a CPU, more gains nothing."""
    return 128 if device.type == "cuda" else 8
