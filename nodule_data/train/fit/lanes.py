"""Two halves of a CPU, which each take half of a step's windows through a network of their own.

A small network's layers are too short to be shared well between cores. And when another program takes one core, the
others would wait for it at every layer; here they wait once in a step.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from torch import nn

Spread = Callable[..., Iterable[Any]]  # as `map`

_LANES = 2  # more would mostly wait for Python's lock
_LEAST_WINDOWS = 2  # in a lane, for its batch norm


def count_lanes(device: torch.device, windows: int | None = None) -> int:
    """`windows` are those of a step, if the lanes are for training."""
    shared_evenly = windows is None or (windows % _LANES == 0 and windows >= _LANES * _LEAST_WINDOWS)
    return _LANES if device.type == "cpu" and torch.get_num_threads() >= _LANES and shared_evenly else 1


@contextmanager
def lanes(count: int) -> Iterator[Spread]:
    """A `map` that makes `count` calls at a time. Each has its share of torch's threads, and so has the caller."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(threads // count, 1))
    try:
        with ThreadPoolExecutor(count) as pool:
            yield pool.map if count > 1 else map
    finally:
        torch.set_num_threads(threads)


def twin(network: nn.Module) -> nn.Module:
    """It shares the network's weights, but has gradients and batch statistics of its own."""
    shared = {id(weight): nn.Parameter(weight.data, weight.requires_grad) for weight in network.parameters()}
    return deepcopy(network, shared)


def move_gradients(twin: nn.Module, network: nn.Module) -> None:
    for theirs, ours in zip(twin.parameters(), network.parameters(), strict=True):
        if theirs.grad is not None:
            ours.grad = theirs.grad if ours.grad is None else ours.grad.add_(theirs.grad)
            theirs.grad = None
