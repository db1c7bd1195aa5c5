"""The optimiser for a recipe."""

from typing import Any

import torch

from nodule_data.train.models.network import Network
from nodule_data.train.recipe import Recipe


def build_optimizer(network: Network, recipe: Recipe, device: torch.device) -> torch.optim.Optimizer:
    """Each group has its full rate as `peak_lr`. Biases and norms do not decay."""
    in_backbone = set(network.backbone.parameters())
    groups: dict[tuple[bool, bool], dict[str, Any]] = {}
    for parameter in network.parameters():
        backbone, matrix = parameter in in_backbone, parameter.ndim > 1
        settings = {
            "params": [],
            "peak_lr": recipe.lr * (recipe.backbone_lr if backbone else 1),
            "weight_decay": recipe.weight_decay * matrix,
        }
        groups.setdefault((backbone, matrix), settings)["params"].append(parameter)
    fused = device.type != "mps"
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups.values(), recipe.lr, recipe.momentum, nesterov=recipe.momentum > 0)
    return torch.optim.AdamW(groups.values(), recipe.lr, (recipe.momentum, 0.99), fused=fused)
