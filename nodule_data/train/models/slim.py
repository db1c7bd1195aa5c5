"""The neck and head of `nodule-n` and `nodule-s`: ReLU, sums and 3x3 convolutions, all quick in INT8."""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nodule_data.train.models.box_codes import CentreAndSize, EdgeDistributions
from nodule_data.train.models.slim_loss import Cells, aligned_loss
from nodule_data.train.network import Head, Neck
from nodule_data.train.spec import Spec

_PRIOR = 0.001  # every score starts here


def _pointwise(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs)]


def _blocks(width: int, count: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for _ in range(count):
        layers += [nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False), nn.BatchNorm2d(width)]
        layers += [*_pointwise(width, width), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def _dense_blocks(width: int, count: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for _ in range(count):
        layers += [nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def _is_narrow(spec: Spec, level: int) -> bool:
    """Stride 4 has three times the cells of all other levels together, so it gets half the channels and no tower."""
    return spec.narrow_stride_4 and spec.strides[level] == 4 and len(spec.strides) > 1


class SlimNeck(Neck):
    """One pass from the coarsest map to the finest."""

    def __init__(self, spec: Spec, in_channels: list[int], attention: Callable[[int], nn.Module]) -> None:
        super().__init__()
        self.channels = [spec.width // (2 if _is_narrow(spec, level) else 1) for level in range(len(in_channels))]
        self.laterals = nn.ModuleList(nn.Sequential(*layers) for layers in map(_pointwise, in_channels, self.channels))
        self.from_above = nn.ModuleList(
            nn.Identity() if above == width else nn.Sequential(*_pointwise(above, width))
            for width, above in pairwise(self.channels)
        )
        self.nodes = nn.ModuleList(_blocks(width, spec.depth) for width in self.channels)
        self.attention = attention(self.channels[0])

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        outputs: list[Tensor] = []
        for level in reversed(range(len(maps))):
            x = self.laterals[level](maps[level])
            if outputs:
                x = x + F.interpolate(self.from_above[level](outputs[0]), scale_factor=2.0)
            outputs.insert(0, self.nodes[level](F.relu(x)))
        return [self.attention(outputs[0]), *outputs[1:]]


class SlimHead(Head):
    """Anchor-free. A cell gives a box, and a score for each class."""

    def __init__(self, spec: Spec, in_channels: list[int], num_classes: int) -> None:
        super().__init__()
        self.strides, self.box_loss = spec.strides, spec.box_loss
        self.code = EdgeDistributions() if spec.edge_distributions else CentreAndSize()
        tower = _dense_blocks if spec.dense_towers else _blocks
        self.towers = nn.ModuleList(
            tower(channels, 0 if _is_narrow(spec, level) else spec.depth) for level, channels in enumerate(in_channels)
        )
        self.boxes = nn.ModuleList(nn.Conv2d(channels, self.code.values, 1) for channels in in_channels)
        self.classes = nn.ModuleList(nn.Conv2d(channels, num_classes, 1) for channels in in_channels)
        for box, label in zip(self.boxes, self.classes, strict=True):
            nn.init.normal_(box.weight, std=0.01)
            nn.init.normal_(label.weight, std=0.01)
            nn.init.zeros_(box.bias)
            nn.init.constant_(label.bias, math.log(_PRIOR / (1 - _PRIOR)))

    def forward(self, maps: list[Tensor]) -> Cells:
        features = [tower(x) for tower, x in zip(self.towers, maps, strict=True)]
        boxes, logits = (
            torch.cat([conv(x).flatten(2) for conv, x in zip(convs, features, strict=True)], 2).float().transpose(1, 2)
            for convs in (self.boxes, self.classes)
        )
        return Cells(boxes, logits, [(x.shape[2], x.shape[3]) for x in maps], self.strides)

    def decode(self, raw: Cells) -> Tensor:
        """With the cells along the last axis, where a runtime can take sixteen at a time."""
        boxes, logits = raw.boxes.transpose(1, 2), raw.logits.transpose(1, 2)
        return torch.cat([self.code.boxes(boxes, raw.grid().T, -2), logits.sigmoid()], 1).transpose(1, 2)

    def loss(self, raw: Cells, targets: Tensor) -> dict[str, Tensor]:
        return aligned_loss(raw, self.code, targets, self.box_loss)
