"""A torch network as the predictor's `forward`: bytes in, candidates out."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import nn

from nodule_data.inference.card import ModelCard
from nodule_data.inference.predictor import Forward, Output, Predictor, as_output
from nodule_data.inference.runtimes import COMPILED_SHAPES, Device
from nodule_data.runs.run import Run
from nodule_data.system.findings import NoduleError
from nodule_data.train.checkpoint import load_network
from nodule_data.train.cuda_graphs import record
from nodule_data.train.machine import find_machine, memory_format
from nodule_data.train.network import Network

_BATCH_PIXELS = 2**19  # small inputs share a batch
_Recorded = tuple[torch.cuda.CUDAGraph, torch.Tensor, list[torch.Tensor]]  # with its input and outputs


class FromBytes(nn.Module):
    """Puts the conversion of pixels inside the network, so that it runs on the GPU and is exported with the graph."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        output = self.network(images.permute(0, 3, 1, 2).float() * (1 / 255))  # in this order no runtime transposes
        return output if isinstance(output, tuple) else (output,)


def _on_cpu(tensors: Iterable[torch.Tensor]) -> Output:
    return as_output([tensor.float().cpu().numpy() for tensor in tensors])


def torch_forward(network: nn.Module) -> Forward:
    """Runs on the network's own device. The caller puts it in eval mode."""
    model = FromBytes(network)

    @torch.no_grad()
    def forward(images: np.ndarray) -> Output:
        return _on_cpu(model(torch.from_numpy(images).to(next(network.parameters()).device)))

    return forward


class CudaForward:
    """One recording for each shape of input."""

    def __init__(self, network: nn.Module) -> None:
        self._model, self._eager = FromBytes(network), torch_forward(network)
        self._graphs: dict[tuple[int, ...], _Recorded | None] = {}

    def __call__(self, images: np.ndarray) -> Output:
        if images.shape not in self._graphs and len(self._graphs) < COMPILED_SHAPES:
            self._graphs[images.shape] = self._record(images)
        if (recorded := self._graphs.get(images.shape)) is None:
            return self._eager(images)
        graph, given, output = recorded
        given.copy_(torch.from_numpy(images))
        graph.replay()
        return _on_cpu(output)

    def _record(self, images: np.ndarray) -> _Recorded | None:
        given = torch.from_numpy(images).cuda()
        try:
            with torch.no_grad():
                graph, output = record(lambda: [tensor.float().contiguous() for tensor in self._model(given)])
        except RuntimeError:  # a network that waits for the CPU on its way
            return None
        return graph, given, output


def torch_predictor(network: Network, card: ModelCard, forward: Forward | None = None, lanes: int = 1) -> Predictor:
    batch = max(_BATCH_PIXELS // card.size**2, 1)
    return Predictor(card, forward or torch_forward(network), batch, lanes if network.thread_safe else 1)


def run_predictor(run: Run, device: Device = "auto") -> Predictor:
    network, card = load_network(run)
    where = find_machine("cpu" if device == "cpu" else None).devices[0]
    if device == "gpu" and where.type == "cpu":
        raise NoduleError(
            "This machine's torch finds no GPU. Install a build that supports yours, or pass --device cpu."
        )
    network.to(where, memory_format=memory_format(where))
    return torch_predictor(network, card, CudaForward(network) if where.type == "cuda" else None)
