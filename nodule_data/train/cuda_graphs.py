"""Work replayed as CUDA graphs: a small network spends most of its time launching kernels."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from nodule_data.train.outline_head import UNKNOWN

T = TypeVar("T")
Loss = Callable[[Tensor, Tensor], tuple[Tensor, dict[str, Tensor]]]

PADDING = (0.0, 0.0, -900.0, -900.0, -890.0, -890.0)  # a box that no cell answers for
_LEAST_TARGETS = 256


def record(work: Callable[[], T]) -> tuple[torch.cuda.CUDAGraph, T]:
    """Each replay of the graph fills the result's tensors anew."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        work()  # libraries set themselves up on a first call, which cannot be recorded
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        return graph, work()


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    images: Tensor
    targets: Tensor
    terms: dict[str, Tensor]
    gradients: tuple[Tensor | None, ...]


class Replay:
    """One recording for each shape of batch. Make another `Replay` when other parameters are to be trained."""

    def __init__(self, network: nn.Module, loss: Loss) -> None:
        self._network, self._loss = network, loss
        self._parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._recordings: dict[torch.Size, _Recording] = {}
        self._padding: Tensor | None = None

    def backward(self, images: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """Set each parameter's gradient, and give the terms of the loss."""
        if self._padding is None:
            self._padding = targets.new_tensor([*PADDING, *[UNKNOWN] * (targets.shape[1] - len(PADDING))])
        recording = self._recordings.get(images.shape)
        if recording is None or len(targets) > len(recording.targets):
            padded = self._padding.repeat(max(2 * len(targets), _LEAST_TARGETS), 1)
            recording = self._recordings[images.shape] = self._record(images.clone(), padded)
        recording.images.copy_(images)
        recording.targets.copy_(self._padding)[: len(targets)] = targets
        recording.graph.replay()
        for parameter, gradient in zip(self._parameters, recording.gradients, strict=True):
            parameter.grad = gradient
        return recording.terms

    def _record(self, images: Tensor, targets: Tensor) -> _Recording:
        def passes() -> tuple[dict[str, Tensor], tuple[Tensor | None, ...]]:
            total, terms = self._loss(images, targets)
            total.backward()
            gradients = tuple(parameter.grad for parameter in self._parameters)
            self._network.zero_grad()
            return {name: term.detach() for name, term in terms.items()}, gradients

        statistics = [(buffer, buffer.clone()) for buffer in self._network.buffers()]
        graph, (terms, gradients) = record(passes)
        for buffer, before in statistics:
            buffer.copy_(before)
        return _Recording(graph, images, targets, terms, gradients)


def replayed(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """`function`, recorded for each shape that it meets. A result lasts until the next call with that shape."""
    recordings: dict[torch.Size, tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}

    def call(tensor: Tensor) -> Tensor:
        if tensor.shape not in recordings:
            given = tensor.clone()
            graph, result = record(lambda: function(given))
            recordings[tensor.shape] = graph, given, result
        graph, given, result = recordings[tensor.shape]
        given.copy_(tensor)
        graph.replay()
        return result

    return call
