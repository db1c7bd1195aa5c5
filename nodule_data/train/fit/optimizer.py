"""The optimiser for a recipe."""

import operator
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from nodule_data.runs.recipe import Recipe
from nodule_data.train.cuda_graphs import replayed
from nodule_data.train.fit.lanes import Spread
from nodule_data.train.network import Network

_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.775, 2.0315), 5  # as in torch.optim.Muon
_ADAM_RMS = 0.2  # updates are scaled to AdamW's usual size, so that one rate serves both
_SQUARES_DECAY = 0.99


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of a batch of wide matrices near 1."""
    a, b, c = _NEWTON_SCHULZ
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for the groups marked `muon`, and AdamW for the others.

    torch's own takes no convolution kernels. timm's does its matrices one at a time, which slows training by 6 to 11%
    (`benchmarks/optimizers.py`).
    """

    dtype = torch.float32
    orthogonalise: Callable[[Tensor], Tensor] = staticmethod(orthogonalise)
    spread: Spread = map

    def step(self, closure: None = None) -> None:
        jobs: list[Callable[[], object]] = [super().step]
        for group in self.param_groups:
            alike = defaultdict(list)
            for parameter in group["params"]:
                if group["muon"] and parameter.grad is not None:
                    alike[parameter.shape].append(parameter)
            for parameters in alike.values():
                jobs.append(partial(self._update, group, parameters, self._take_gradients(parameters)))
        list(self.spread(operator.call, jobs))

    def _take_gradients(self, parameters: list[Tensor]) -> list[Tensor]:
        gradients = [parameter.grad for parameter in parameters]
        for parameter in parameters:
            parameter.grad = None  # so that AdamW passes over it
            if not self.state[parameter]:
                self.state[parameter].update(step=torch.zeros(()), exp_avg=torch.zeros_like(parameter))
        return gradients

    @torch.no_grad()
    def _update(self, group: dict[str, Any], parameters: list[Tensor], gradients: list[Tensor]) -> None:
        lr, momentum, decay = group["lr"], group["betas"][0], group["weight_decay"]
        means = [self.state[parameter]["exp_avg"] for parameter in parameters]
        torch._foreach_lerp_(means, gradients, 1 - momentum)
        torch._foreach_lerp_(gradients, means, momentum)  # Nesterov's look ahead
        stacked = torch.stack(gradients)
        matrices = stacked.flatten(2).to(self.dtype)
        tall = matrices.shape[1] > matrices.shape[2]
        updates = self.orthogonalise(matrices.mT).mT if tall else self.orthogonalise(matrices)
        size = _ADAM_RMS * max(matrices.shape[1:]) ** 0.5
        torch._foreach_mul_(parameters, 1 - lr * decay)
        torch._foreach_add_(parameters, stacked.copy_(updates.reshape(stacked.shape)).unbind(), alpha=-lr * size)


def build_optimizer(network: Network, recipe: Recipe, device: torch.device, half: torch.dtype | None) -> Any:
    """Each group has its full rate as `peak_lr`. Biases and norms do not decay."""
    assert recipe.lr and recipe.backbone_lr
    in_backbone, outputs = set(network.backbone.parameters()), set()
    for module in network.modules():  # a convolution with a bias feeds no norm, so its scale matters
        if isinstance(module, torch.nn.Conv2d) and module.bias is not None:
            outputs.add(module.weight)
    groups: dict[tuple[bool, bool, bool], dict[str, Any]] = {}
    for parameter in network.parameters():
        backbone, matrix = parameter in in_backbone, parameter.ndim > 1
        mixes = parameter.ndim == 4 and parameter.shape[1] > 3 and parameter not in outputs  # not depthwise, not RGB
        settings = {
            "params": [],
            "peak_lr": recipe.lr * (recipe.backbone_lr if backbone else 1),
            "weight_decay": recipe.weight_decay * matrix,
            "muon": mixes,
        }
        groups.setdefault((backbone, matrix, mixes), settings)["params"].append(parameter)
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups.values(), recipe.lr, recipe.momentum, nesterov=recipe.momentum > 0)
    # A fused optimiser is left to skip float16 overflows itself, which the orthogonalised part does not do.
    fused = device.type != "mps" and half != torch.float16
    kind = Muon if recipe.optimizer == "muon" else torch.optim.AdamW
    optimizer = kind(groups.values(), recipe.lr, (recipe.momentum, _SQUARES_DECAY), fused=fused)
    optimizer.dtype = half if half == torch.bfloat16 else torch.float32
    if device.type == "cuda":
        optimizer.orthogonalise = replayed(orthogonalise)
    return optimizer
