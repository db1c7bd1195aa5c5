"""The tensors of a checkpoint: the network, its average and the optimiser's state, each under a prefix."""

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

Tensors = dict[str, Tensor]


def snapshot(network: nn.Module, average: nn.Module, optimizer: Optimizer) -> Tensors:
    tensors = {f"model.{name}": tensor for name, tensor in network.state_dict().items()}
    tensors |= {f"average.{name}": tensor for name, tensor in average.state_dict().items()}
    for index, values in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer.{index}.{key}": value for key, value in values.items() if value is not None}
    return tensors


def part(tensors: Tensors, prefix: str) -> Tensors:
    return {name.removeprefix(f"{prefix}."): value for name, value in tensors.items() if name.startswith(f"{prefix}.")}


def restore_optimizer(optimizer: Optimizer, tensors: Tensors) -> None:
    saved = optimizer.state_dict()
    for name, tensor in part(tensors, "optimizer").items():
        index, _, key = name.partition(".")
        saved["state"].setdefault(int(index), {})[key] = tensor
    optimizer.load_state_dict(saved)
    for parameter, values in optimizer.state.items():  # fused kernels assume the parameter's layout in memory
        values |= {key: torch.empty_like(parameter).copy_(value) for key, value in values.items() if value.ndim == 4}
