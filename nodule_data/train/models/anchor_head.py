"""The head of both papers: three anchors a cell, each with a box, an objectness and class scores."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from nodule_data.train.losses.anchor import GAINS_SIDE, anchor_boxes, anchor_loss
from nodule_data.train.models.anchors import ANCHORS_PER_CELL, fit_anchors
from nodule_data.train.network import Head
from nodule_data.train.spec import Spec

_UNFITTED = ((4.0, 4.0), (3.0, 6.0), (6.0, 3.0))  # in cells, until `prepare` has seen the data
_PRIOR_OBJECTS = 8  # that a level expects in an image before it has learnt anything


class AnchorHead(Head):
    anchors: Tensor  # (levels, anchors, 2): width and height in input pixels

    def __init__(self, spec: Spec, in_channels: list[int], num_classes: int) -> None:
        super().__init__()
        self.strides, self.box_loss, self.num_classes = spec.strides, spec.box_loss, num_classes
        self.register_buffer("anchors", torch.tensor(spec.strides)[:, None, None] * torch.tensor(_UNFITTED))
        self.outputs = nn.ModuleList(nn.Conv2d(width, ANCHORS_PER_CELL * (5 + num_classes), 1) for width in in_channels)
        for output, stride in zip(self.outputs, spec.strides, strict=True):
            bias = output.bias.detach().view(ANCHORS_PER_CELL, -1)
            bias[:, 4] += math.log(_PRIOR_OBJECTS / (GAINS_SIDE / stride) ** 2)
            bias[:, 5:] -= math.log(num_classes)

    def prepare(self, sizes_wh: np.ndarray, imgsz: int, seed: int) -> None:
        if len(sizes_wh):
            self.anchors.copy_(torch.from_numpy(fit_anchors(sizes_wh, len(self.strides), seed)))

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        """(images, rows, columns, anchors, 5 + classes) for each level: with channels-last maps, that is no copy."""
        return [
            output(x).permute(0, 2, 3, 1).reshape(-1, x.shape[2], x.shape[3], ANCHORS_PER_CELL, 5 + self.num_classes)
            for output, x in zip(self.outputs, maps, strict=True)
        ]

    def decode(self, raw: list[Tensor]) -> Tensor:
        levels = []
        for level, stride in enumerate(self.strides):
            output = raw[level].float()
            rows, columns = (torch.arange(output.shape[axis], device=output.device).float() for axis in (1, 2))
            y, x = torch.meshgrid(rows, columns, indexing="ij")
            boxes = anchor_boxes(output[..., :4], torch.stack([x, y], -1)[:, :, None], self.anchors[level], stride)
            scores = output[..., 4:5].sigmoid()
            if self.num_classes > 1:
                scores = scores * output[..., 5:].sigmoid()
            levels.append(torch.cat([boxes, scores], -1).flatten(1, 3))
        return torch.cat(levels, 1)

    def loss(self, raw: list[Tensor], targets: Tensor) -> dict[str, Tensor]:
        return anchor_loss(raw, targets, self.anchors, self.strides, self.box_loss)
