"""The five box regression losses that the copper paper compares."""

import math
from typing import get_args

import torch
from torch import Tensor

from nodule_data.runs.recipe import BoxLoss
from nodule_data.system.findings import NoduleError

BOX_LOSSES = get_args(BoxLoss)
FOCAL_GAMMA = 0.5
_EPS = 1e-7


def box_loss(predicted: Tensor, truth: Tensor, kind: str) -> tuple[Tensor, Tensor]:
    """The loss and the IoU of each pair of xyxy boxes. Leading dimensions broadcast."""
    if kind not in BOX_LOSSES:
        raise NoduleError(f"No box loss named {kind!r}. Choose from: {', '.join(BOX_LOSSES)}.")
    dtype = torch.promote_types(predicted.dtype, torch.float32)  # squared pixel distances overflow half precision
    (low, high), (true_low, true_high) = predicted.to(dtype).chunk(2, -1), truth.to(dtype).chunk(2, -1)
    size, true_size = high - low, true_high - true_low
    overlap = _area((high.minimum(true_high) - low.maximum(true_low)).clamp(min=0))
    union = _area(size) + _area(true_size) - overlap
    iou = overlap / (union + _EPS)
    hull = high.maximum(true_high) - low.minimum(true_low)
    if kind == "giou":
        return 1 - iou + (_area(hull) - union) / (_area(hull) + _EPS), iou

    shift = (low + high - true_low - true_high) / 2
    diou = 1 - iou + shift.square().sum(-1) / (hull.square().sum(-1) + _EPS)
    if kind == "diou":
        return diou, iou
    if kind == "ciou":
        aspect = 4 / math.pi**2 * (_slope(true_size) - _slope(size)).square()
        return diou + (aspect / (1 - iou + aspect + _EPS)).detach() * aspect, iou

    eiou = diou + ((size - true_size).square() / (hull.square() + _EPS)).sum(-1)  # equation 10
    if kind == "eiou":
        return eiou, iou
    # Equation 11. With a gradient through the weight, the loss could fall by lowering the IoU.
    return iou.detach() ** FOCAL_GAMMA * eiou, iou


def _area(size: Tensor) -> Tensor:
    return size[..., 0] * size[..., 1]


def _slope(size: Tensor) -> Tensor:
    return torch.atan(size[..., 0] / (size[..., 1] + _EPS))
