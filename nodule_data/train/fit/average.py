"""The weights that are scored and kept: an average over the latest steps."""

import math

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

AVERAGE_EVERY = 4  # steps, from the first
_SPAN = 0.15  # the average spans about this share of the steps so far


def averaged_copy(network: nn.Module, steps: int) -> AveragedModel:
    """A fixed horizon suits runs of one length. This one grows with the run, which has made `steps` steps so far."""

    def blend(averaged: list[Tensor], current: list[Tensor], _: Tensor) -> None:
        if averaged[0].is_floating_point():  # batch norm also keeps a count of its batches
            count = int(average.n_averaged) + 1  # the CPU's copy, so that no GPU is waited for
            torch._foreach_lerp_(averaged, current, 1 / (1 + _SPAN * count))

    average = AveragedModel(network, multi_avg_fn=blend, use_buffers=True)
    average.n_averaged.fill_(math.ceil(steps / AVERAGE_EVERY))
    return average.eval().requires_grad_(False)
