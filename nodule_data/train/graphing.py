"""Forward and backward passes replayed as CUDA graphs: a small network spends its time launching kernels."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

Loss = Callable[[Tensor, Tensor], tuple[Tensor, dict[str, Tensor]]]

_NOWHERE = (0.0, 0.0, -900.0, -900.0, -890.0, -890.0)  # a box that no cell answers for
_LEAST_TARGETS = 256


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    images: Tensor
    targets: Tensor
    terms: dict[str, Tensor]
    gradients: tuple[Tensor | None, ...]


class Graphs:
    """One recording for each shape of batch. Make another `Graphs` when other parameters are to be trained."""

    def __init__(self, network: nn.Module, loss: Loss) -> None:
        self._network, self._loss = network, loss
        self._parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._recordings: dict[torch.Size, _Recording] = {}
        self._nowhere = torch.tensor(_NOWHERE, device=self._parameters[0].device)

    def backward(self, images: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """Set each parameter's gradient, and give the terms of the loss."""
        recording = self._recordings.get(images.shape)
        if recording is None or len(targets) > len(recording.targets):
            padded = self._nowhere.repeat(max(2 * len(targets), _LEAST_TARGETS), 1)
            recording = self._recordings[images.shape] = self._record(images.clone(), padded)
        recording.images.copy_(images)
        recording.targets.copy_(self._nowhere)[: len(targets)] = targets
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
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            passes()  # libraries set themselves up on a first call, which cannot be recorded
        with torch.cuda.graph(graph, stream=stream):
            terms, gradients = passes()
        for buffer, before in statistics:
            buffer.copy_(before)
        return _Recording(graph, images, targets, terms, gradients)
