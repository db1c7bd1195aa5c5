"""The interfaces of the three parts, and the network that joins them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from nodule_data.train.outline_head import OutlineHead

BOX_COLUMNS = 6  # of a target. With outlines, the box's outline target follows


class Backbone(nn.Module):
    """`forward` takes RGB in 0..1 and gives one map for each of the spec's strides, finest first."""

    channels: list[int]
    pretrained: str | None = None  # timm's name for its weights

    def settle(self, stride: int) -> None:
        """Stop training the layers down to `stride`, if that makes a step faster."""


class Neck(nn.Module):
    """`forward` takes the backbone's maps and gives as many."""

    channels: list[int]


class Head(nn.Module):
    """`forward` takes the neck's maps and gives raw outputs, which only `decode` and `loss` read."""

    def prepare(self, sizes_wh: np.ndarray, imgsz: int, seed: int) -> None:
        """See the training boxes, in input pixels, before a new model trains. Keep what is fitted in buffers."""

    def decode(self, raw: Any) -> Tensor:
        """(batch, candidates, 4 + classes): xyxy in input pixels, then scores in 0..1."""
        raise NotImplementedError

    def loss(self, raw: Any, targets: Tensor) -> dict[str, Tensor]:
        """Named, weighted terms for an average image. A row of `targets` is image, class, x0, y0, x1, y1."""
        raise NotImplementedError


class Network(nn.Module):
    thread_safe = True  # in eval mode, several threads may call it at a time

    def __init__(
        self, backbone: Backbone, neck: Neck, head: Head, stride: int, outlines: OutlineHead | None = None
    ) -> None:
        super().__init__()
        self.backbone, self.neck, self.head, self.outlines = backbone, neck, head, outlines
        self.stride = stride  # an input's sides are multiples of this

    def forward(self, images: Tensor, targets: Tensor | None = None) -> Any:
        """Candidates as `Head.decode` gives them, and any outline maps. With `targets`, the terms of the loss."""
        levels = self.neck(self.backbone(images))
        raw, maps = self.head(levels), self.outlines and self.outlines(levels[0])
        if targets is None:
            return (self.head.decode(raw), maps) if self.outlines else self.head.decode(raw)
        with torch.autocast(images.device.type, enabled=False):
            boxes = targets[:, :BOX_COLUMNS]
            terms = self.head.loss(raw, boxes)
            if self.outlines:
                terms["outline"] = self.outlines.loss(maps, boxes, targets[:, BOX_COLUMNS:])
                terms["background"] = self.outlines.background_loss(maps, boxes)
            return terms

    def fuse(self) -> "Network":
        """For inference, in place."""
        fold_norms(self.eval())
        return self


def fold_norms(module: nn.Module) -> None:
    """Fold each batch norm into the convolution that is registered just before it. `module` is in eval mode."""
    children = list(module.named_children())
    for (conv_name, conv), (norm_name, norm) in zip(children, children[1:], strict=False):  # noqa: RUF007
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            setattr(module, conv_name, fuse_conv_bn_eval(conv, norm))
            setattr(module, norm_name, getattr(norm, "act", nn.Identity()))  # timm's norms hold their activation
    for child in module.children():
        fold_norms(child)
