"""The head that both papers train: η·cos(weight, embedding), from LUCIR."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class CosineHead(nn.Module):
    def __init__(self, weight: Tensor, scale: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight.detach().clone())  # (classes, width)
        self.scale = nn.Parameter(torch.tensor(float(scale), device=weight.device))

    def forward(self, embeddings: Tensor) -> Tensor:
        # Cosines near 1 are too coarse in bfloat16 once they are multiplied by η.
        with torch.autocast(embeddings.device.type, enabled=False):
            return self.scale * F.linear(F.normalize(embeddings.float()), F.normalize(self.weight))

    def extended(self, directions: Tensor) -> "CosineHead":
        """A head with a further row along each direction, as long as the old rows are on
        average."""
        length = self.weight.norm(dim=1).mean() if len(self.weight) else 1.0
        rows = F.normalize(directions.to(self.weight)) * length
        return CosineHead(torch.cat([self.weight, rows]), self.scale.item())
