"""What a network costs: parameters, arithmetic, bytes and time."""

import statistics
import time
from copy import deepcopy

import numpy as np
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from nodule_data.train.network import Network
from nodule_data.train.torch_predictor import torch_forward

_WARM_UPS, _FEWEST_TIMINGS, _TIMING_S = 2, 3, 1.0


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def static_costs(fused: Network, imgsz: int) -> dict[str, float]:
    """GFLOPs are two a multiply-add, for one square image. The size is that of the weights in half precision."""
    # Only shapes flow through meta tensors, so nothing is computed. The copy takes what a stock head caches.
    shapes = {name: tensor.to("meta") for name, tensor in (*fused.named_parameters(), *fused.named_buffers())}
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        torch.func.functional_call(deepcopy(fused), shapes, torch.empty(1, 3, *_square(fused, imgsz), device="meta"))
    parameters = count_parameters(fused)
    return {"parameters_fused": parameters, "gflops": counter.get_total_flops() / 1e9, "size_mb": parameters / 2**19}


def latency_ms(fused: Network, imgsz: int) -> float:
    """The median time from one square image's bytes to its candidates, in PyTorch on the network's own device."""
    forward = torch_forward(fused.to(memory_format=torch.channels_last))
    image = np.random.default_rng(0).integers(0, 256, (1, *_square(fused, imgsz), 3), np.uint8)
    for _ in range(_WARM_UPS):
        forward(image)
    timings: list[float] = []
    while len(timings) < _FEWEST_TIMINGS or (sum(timings) < _TIMING_S and len(timings) < 30):
        start = time.perf_counter()
        forward(image)
        timings.append(time.perf_counter() - start)
    return 1000 * statistics.median(timings)


def _square(network: Network, imgsz: int) -> tuple[int, int]:
    side = -(-imgsz // network.stride) * network.stride
    return side, side
