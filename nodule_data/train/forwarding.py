"""A torch network as the detector's `forward`: bytes in, candidates out."""

import numpy as np
import torch
from torch import nn

from nodule_data.inspection.detector import Forward


class FromBytes(nn.Module):
    """Puts the conversion of pixels inside the network, so that it runs on the GPU and is exported with the graph."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.network(images.float().permute(0, 3, 1, 2) * (1 / 255))  # channels-last, with no copy


def torch_forward(network: nn.Module) -> Forward:
    """Runs on the network's own device. The caller puts it in eval mode."""
    model = FromBytes(network)

    @torch.no_grad()
    def forward(images: np.ndarray) -> np.ndarray:
        return model(torch.from_numpy(images).to(next(network.parameters()).device)).float().cpu().numpy()

    return forward
