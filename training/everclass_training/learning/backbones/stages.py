"""Splits any other timm model: where its layers form a chain, else by freezing parameters."""

import re
from collections.abc import Iterator
from typing import Any

import torch
from timm.models import group_parameters
from torch import Tensor, nn

from everclass_core.errors import Invalid
from everclass_training.learning.backbones.contract import Top


class ModelTop(Top):
    """A timm model, whole or with `layers` standing in for its `forward_features`."""

    def __init__(self, model: Any, layers: nn.Module | None = None) -> None:
        super().__init__()
        self.model = model
        self.layers = layers
        self.channels_last = getattr(model, "output_fmt", "") == "NHWC"
        self._has_branches = False

    def maps(self, activations: Tensor) -> Tensor:
        run = self.model.forward_features if self.layers is None else self.layers
        maps = run(activations)
        # CrossViT and CoaT give a list of maps, which only their own heads can join.
        self._has_branches = not isinstance(maps, Tensor)
        return self._head(maps) if self._has_branches else maps

    def pool(self, maps: Tensor) -> Tensor:
        return maps if self._has_branches else self._head(maps)

    def _head(self, maps: Any) -> Tensor:
        embeddings: Tensor = self.model.forward_head(maps, pre_logits=True)
        return embeddings


def split_stages(model: Any, trained_blocks: int, image_size: int) -> tuple[nn.Module, Top]:
    chain = _feature_chain(model, image_size)
    layers = [entry for name in chain for entry in _flatten(getattr(model, name))]
    blocks = [at for at, (_, in_sequence) in enumerate(layers) if in_sequence]
    if not blocks:
        _freeze_below(model, trained_blocks)
        return nn.Identity(), ModelTop(model)
    for name in chain:
        delattr(model, name)
    cut = blocks[-min(trained_blocks, len(blocks))]
    modules = [module for module, _ in layers]
    return nn.Sequential(*modules[:cut]), ModelTop(model, nn.Sequential(*modules[cut:]))


@torch.no_grad()
def _feature_chain(model: Any, image_size: int) -> list[str]:
    """The children that, run one after another, equal `forward_features`; none if none do."""
    flowing = torch.rand(1, 3, image_size, image_size)
    expected = model.eval().forward_features(flowing)
    chain = []
    for name, child in model.named_children():
        try:
            flowing = child(flowing)
            chain.append(name)
            if flowing.shape == expected.shape and torch.equal(flowing, expected):
                return chain
        except Exception:  # the model wires its children in some other way
            break
    return []


def _flatten(module: nn.Module, in_sequence: bool = False) -> Iterator[tuple[nn.Module, bool]]:
    if type(module) is nn.Sequential:
        for child in module:
            yield from _flatten(child, in_sequence=True)
    else:
        yield module, in_sequence


def _freeze_below(model: Any, trained_blocks: int) -> None:
    if not hasattr(model, "group_matcher"):
        _freeze_by_name(model, trained_blocks)
        return
    groups = group_parameters(model, model.group_matcher(coarse=False), return_values=True)
    for position in sorted(groups)[:-trained_blocks]:
        for parameter in groups[position]:
            parameter.requires_grad_(False)


def _freeze_by_name(model: nn.Module, trained_blocks: int) -> None:
    """Freezes parameters by name, in the few families, such as PiT, that timm does not group."""
    blocks = [name for name, _ in model.named_modules() if re.search(r"\bblocks\.\d+$", name)]
    if not blocks:
        raise Invalid(
            "bad_recipe",
            f'{type(model).__name__} has no blocks to count: set backbone.trained_blocks = "all".',
        )
    first_trained = blocks[-min(trained_blocks, len(blocks))]
    for name, parameter in model.named_parameters():
        if name.startswith(f"{first_trained}."):
            break
        parameter.requires_grad_(False)
