"""Choosing the device, and the arithmetic that suits it."""

import gc
import logging

import torch

from everclass_core.errors import Unavailable

log = logging.getLogger(__name__)


def choose_device(wanted: str) -> torch.device:
    """Chooses the device for auto, cpu or cuda."""
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not (fault := _cuda_fault()):
        torch.backends.cudnn.benchmark = True
        return torch.device("cuda")
    if wanted == "cuda":
        raise Unavailable(
            "no_cuda", f"CUDA was asked for, but {fault}, or set EVERCLASS_DEVICE=cpu."
        )
    log.warning("Training on the CPU, because %s.", fault)
    return torch.device("cpu")


def _cuda_fault() -> str | None:
    """Runs a kernel, since torch also calls a card available that it was not built for."""
    if not torch.cuda.is_available():
        return "torch finds no GPU: check the NVIDIA driver"
    try:
        torch.ones(1, device="cuda").item()
    except RuntimeError as error:
        # A card that is full or busy will come free, and is no reason for hours on the CPU.
        if "no kernel image" not in str(error):
            raise
        return (
            f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name()}: "
            "install a build that has them or name another card in CUDA_VISIBLE_DEVICES"
        )
    return None


def free_tensors() -> None:
    """Frees the tensors that are no longer used, and empties torch's cache of GPU memory."""
    gc.collect()
    torch.cuda.empty_cache()


def chunk_size(device: torch.device) -> int:
    """Images at a time when nothing is being learned. On a CPU, more gains nothing."""
    return 128 if device.type == "cuda" else 8
