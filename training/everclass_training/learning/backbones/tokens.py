"""Splits timm's VisionTransformer between two of its blocks."""

from typing import Any

import torch.nn.functional as F
from timm.layers.attention import Attention
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from everclass_training.learning.backbones.contract import Top


def split_transformer(model: Any, trained_blocks: int) -> tuple[nn.Module, Top]:
    blocks = list(model.blocks)
    cut = max(0, len(blocks) - trained_blocks)
    model.blocks = nn.Sequential()
    embed = _Embed(model)
    return nn.Sequential(embed, *blocks[:cut]), _TokenTop(model, blocks[cut:])


class _Embed(nn.Module):
    """Takes over the model's layers below its first block."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.patch_embed, model.patch_embed = model.patch_embed, None
        self.norm_pre, model.norm_pre = model.norm_pre, None
        for name in ("cls_token", "reg_token", "pos_embed"):
            setattr(self, name, getattr(model, name))
            setattr(model, name, None)
        # What timm's `_pos_embed` reads besides those, so that its own code can run here.
        self.no_embed_class = model.no_embed_class
        self.num_prefix_tokens = model.num_prefix_tokens
        self.dynamic_img_size = model.dynamic_img_size
        self.pos_drop = nn.Identity()
        self._add_positions = type(model)._pos_embed

    def forward(self, images: Tensor) -> Tensor:
        tokens: Tensor = self.norm_pre(self._add_positions(self, self.patch_embed(images)))
        return tokens


class _TokenTop(Top):
    def __init__(self, model: Any, blocks: list[nn.Module]) -> None:
        super().__init__()
        last: Any = blocks[-1]
        plain = type(last) is Block and type(last.attn) is Attention and last.attn.gate is None
        if plain and type(last.attn.k_norm) is nn.Identity and model.global_pool == "token":
            blocks[-1] = _ClassTokenBlock(last)
        self.blocks = nn.Sequential(*blocks)
        self.model = model
        self.prefix_tokens = model.num_prefix_tokens

    def maps(self, activations: Tensor) -> Tensor:
        tokens: Tensor = self.model.norm(self.blocks(activations))
        return tokens

    def pool(self, maps: Tensor) -> Tensor:
        embeddings: Tensor = self.model.forward_head(maps, pre_logits=True)
        return embeddings


class _ClassTokenBlock(nn.Module):
    """A last block that computes only the token that the head reads, at almost no cost.

    With a single query, no keys or values are needed: the query is carried back through the keys'
    weights, and the tokens are averaged before they go through the values'.
    """

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block

    def forward(self, tokens: Tensor) -> Tensor:
        block, attention = self.block, self.block.attn
        normed = block.norm1(tokens)  # (n, tokens, width)
        heads = (3, attention.num_heads, attention.head_dim)
        to_query, to_key, to_value = attention.qkv.weight.unflatten(0, heads).unbind(0)
        bias = attention.qkv.bias
        biases = None if bias is None else bias.unflatten(0, heads).unsqueeze(2)
        query = F.linear(normed[:, 0], to_query.flatten(0, 1)).unflatten(1, heads[1:])
        query = query.transpose(0, 1)  # (heads, n, head's width)
        query = attention.q_norm(query if biases is None else query + biases[0])
        # The keys' bias raises all scores alike, which changes nothing.
        scores = (query * attention.scale @ to_key).transpose(0, 1) @ normed.transpose(1, 2)
        mixed = (scores.softmax(dim=-1) @ normed).transpose(0, 1) @ to_value.transpose(1, 2)
        mixed = (mixed if biases is None else mixed + biases[2]).transpose(0, 1).flatten(1)
        attended = attention.proj(attention.norm(mixed.unsqueeze(1)))
        token: Tensor = tokens[:, :1] + block.drop_path1(block.ls1(attended))
        update: Tensor = block.drop_path2(block.ls2(block.mlp(block.norm2(token))))
        return token + update
