"""The anchor head's loss, with the matching rules and the gains of YOLOv5."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from nodule_data.train.losses.boxes import box_loss

MAX_RATIO = 4.0  # an anchor stretches up to this many times, so it answers for boxes within that ratio
BOX_GAIN = 0.05
CLASS_GAIN = 0.5 / 80  # for each class
OBJECTNESS_GAINS = {4: 4.0, 8: 4.0, 16: 1.0, 32: 0.4}  # by stride
GAINS_SIDE = 640  # the gains were tuned for means over an image of this side


def anchor_boxes(logits: Tensor, cells: Tensor, anchors: Tensor, stride: int) -> Tensor:
    """Four outputs to xyxy pixels: a centre up to half a cell outside its own, and up to four times the anchor."""
    shift, stretch = (2 * logits.sigmoid()).chunk(2, -1)
    centre, half = (cells + shift - 0.5) * stride, stretch * stretch * anchors / 2
    return torch.cat([centre - half, centre + half], -1)


def match_anchors(sizes: Tensor, anchors: Tensor) -> Tensor:
    """(boxes, levels, anchors): which anchors answer for each box. One that fits none gets the nearest."""
    ratios = sizes.clamp(min=1e-3)[:, None, None] / anchors
    misfit = ratios.maximum(1 / ratios).amax(-1)
    return (misfit < MAX_RATIO) | (misfit == misfit.amin((1, 2), keepdim=True))


def nearest_cells(centres: Tensor) -> Tensor:
    """(boxes, 3, 2): the cell of each centre, given in cells, then its nearer neighbours across and down."""
    own = centres.floor()
    step = torch.where(centres - own < 0.5, -1.0, 1.0)
    return torch.cat([own[:, None], own[:, None] + torch.diag_embed(step)], 1).long()


def anchor_loss(
    outputs: Sequence[Tensor], targets: Tensor, anchors: Tensor, strides: Sequence[int], kind: str
) -> dict[str, Tensor]:
    """`outputs` are (images, rows, columns, anchors, 4 + 1 + classes) for each level; `targets` as in `Head.loss`.

    Pairs that do not match are masked, not dropped: no shape depends on a value, so a GPU is never waited for.
    """
    images, labels, truth = targets[:, 0].long(), targets[:, 1].long(), targets[:, 2:]
    matched = match_anchors(truth[:, 2:] - truth[:, :2], anchors)
    terms = []
    for level, (output, stride) in enumerate(zip(outputs, strides, strict=True)):
        batch, rows, columns, per_cell, width = output.shape
        cells = nearest_cells((truth[:, :2] + truth[:, 2:]) / (2 * stride))
        x, y = cells.unbind(-1)
        inside = (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
        positive = (inside[:, :, None] & matched[:, None, level]).float()  # (boxes, cells, anchors)
        weights = positive / positive.sum().clamp(min=1)

        index = (((images[:, None] * rows + y) * columns + x) * inside).flatten()
        flat = output.reshape(-1, per_cell, width)
        chosen = flat.index_select(0, index).float().reshape(len(truth), 3, per_cell, width)
        boxes = anchor_boxes(chosen[..., :4], cells[:, :, None], anchors[level], stride)
        misfit, iou = box_loss(boxes, truth[:, None, None], kind)
        box = BOX_GAIN * (weights * misfit).sum()

        # Objectness learns the IoU of the anchor's own box: the best one, where several boxes claim it.
        objectness = flat[..., 4].float()
        quality = (positive * iou.detach()).flatten(0, 1)
        goal = torch.zeros_like(objectness).scatter_reduce_(0, index[:, None].expand_as(quality), quality, "amax")
        obj = binary_cross_entropy_with_logits(objectness, goal, reduction="sum")
        obj = obj * OBJECTNESS_GAINS[stride] / (batch * per_cell * (GAINS_SIDE / stride) ** 2)

        terms.append(torch.stack([box, obj, _class_loss(chosen[..., 5:], labels, weights)]))
    return dict(zip(("box", "obj", "cls"), torch.stack(terms).sum(0), strict=True))


def _class_loss(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    classes = logits.shape[-1]
    if classes == 1:  # objectness says it all
        return logits.new_zeros(())
    goal = (labels[:, None, None, None] == torch.arange(classes, device=labels.device)).float().expand_as(logits)
    return CLASS_GAIN * (weights * binary_cross_entropy_with_logits(logits, goal, reduction="none").sum(-1)).sum()
