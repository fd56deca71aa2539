"""bfloat16, where the hardware has it. It needs no loss scaling."""

import torch
from torch import nn


def uses_bfloat16(device: torch.device, *, on_cpu: bool) -> bool:
    """A GPU uses it if it can, and a CPU only if the recipe says so too."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    has = torch.cpu.get_capabilities()
    return on_cpu and device.type == "cpu" and bool(has.get("avx512_bf16") or has.get("amx_bf16"))


def unfuse_attention(module: nn.Module) -> None:
    for layer in module.modules():
        if hasattr(layer, "fused_attn"):
            vars(layer)["fused_attn"] = False
