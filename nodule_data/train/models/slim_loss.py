"""Task-aligned assignment (Feng et al., TOOD, 2021) among the cells near each box's centre.

The work grows with the number of boxes, not with boxes times cells, and nothing waits for the device.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from nodule_data.runs.recipe import BoxLoss
from nodule_data.train.losses.boxes import box_loss
from nodule_data.train.models.box_codes import BoxCode

_REACH = 2  # cells on each side of a box's centre that may answer for it
_CHOSEN = 10  # of those, over all levels
_SCORE_POWER, _IOU_POWER = 0.2, 2.0  # gentler than the usual 0.5 and 6, since a defect's outline is a matter of opinion
_BOX_GAIN = 8.0


class Cells(NamedTuple):
    """The head's outputs, (batch, cells, values): level by level, row by row."""

    boxes: Tensor
    logits: Tensor
    shapes: list[tuple[int, int]]  # rows and columns of each level
    strides: tuple[int, ...]

    def grid(self) -> Tensor:
        """x and y of each cell's centre, and its stride."""
        levels = []
        for shape, stride in zip(self.shapes, self.strides, strict=True):
            axes = (torch.arange(count, device=self.boxes.device).float() + 0.5 for count in shape)
            y, x = torch.meshgrid(*axes, indexing="ij")
            levels.append(torch.stack([x, y, torch.ones_like(x)], 2).flatten(0, 1) * stride)
        return torch.cat(levels)


def _near(cells: Cells, truth: Tensor) -> tuple[Tensor, Tensor]:
    """For each box, the cells round its centre, and which of them lie on it. A thin box is a cell wide for this."""
    centre, half = (truth[:, :2] + truth[:, 2:])[..., None] / 2, (truth[:, 2:] - truth[:, :2])[..., None] / 2
    steps = torch.arange(-_REACH, _REACH + 1, device=truth.device)
    indices, usable, first = [], [], 0
    for (rows, columns), stride in zip(cells.shapes, cells.strides, strict=True):
        places = (centre / stride).floor() + steps
        on_box = (((places + 0.5) * stride - centre).abs() <= half.clamp(min=stride / 2)) & (places >= 0)
        x, y = places.long().unbind(1)
        on_x, on_y = on_box[:, 0] & (x < columns), on_box[:, 1] & (y < rows)
        indices.append(
            (first + y.clamp(0, rows - 1)[..., None] * columns + x.clamp(0, columns - 1)[:, None]).flatten(1)
        )
        usable.append((on_y[..., None] & on_x[:, None]).flatten(1))
        first += rows * columns
    return torch.cat(indices, 1), torch.cat(usable, 1)


def _iou(a: Tensor, b: Tensor) -> Tensor:
    """Both have their four corners first, which keeps each operation on a whole row of memory."""
    shared = (torch.minimum(a[2:], b[2:]) - torch.maximum(a[:2], b[:2])).clamp(min=0)
    both = shared[0] * shared[1]
    return both / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - both + 1e-9)


@torch.no_grad()
def assign(cells: Cells, boxes: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """For each target, the cells that answer for it (counted through the batch) and the score that each should give."""
    count, classes = cells.logits.shape[1:]
    image, label, truth = targets[:, :1].long(), targets[:, 1:2].long(), targets[:, 2:]
    near, usable = _near(cells, truth)
    near = near + image * count
    iou = _iou(boxes.T.contiguous()[:, near], truth.T[..., None]) * usable
    score = cells.logits.flatten()[near * classes + label].sigmoid().clamp(min=1e-6)
    # The root of the usual measure: it ranks the same, and a pinhole's does not round to zero.
    fit, order = (score ** (_SCORE_POWER / _IOU_POWER) * iou).topk(min(_CHOSEN, near.shape[1]), dim=1)
    chosen, iou = near.gather(1, order), iou.gather(1, order)
    best = iou.new_zeros(len(boxes)).scatter_reduce(0, chosen.flatten(), iou.flatten(), "amax")
    won = iou >= best[chosen]  # a cell that two boxes want goes to the one that it overlaps more
    fit, iou = fit * won, iou * won
    return chosen, (fit / fit.amax(1, keepdim=True).clamp(min=1e-12)) ** _IOU_POWER * iou.amax(1, keepdim=True)


def aligned_loss(cells: Cells, code: BoxCode, targets: Tensor, kind: BoxLoss) -> dict[str, Tensor]:
    grid, logits, truth = cells.grid(), cells.logits.flatten(), targets[:, None, 2:]
    every_box = code.boxes(cells.boxes.detach(), grid).flatten(0, 1)
    chosen, quality = assign(cells, every_box, targets)
    places = chosen * cells.logits.shape[2] + targets[:, 1:2].long()
    wanted = torch.zeros_like(logits).scatter_reduce(0, places.flatten(), quality.flatten(), "amax")
    total = quality.sum().clamp(min=1)

    outputs = cells.boxes.flatten(0, 1).index_select(0, chosen.flatten()).unflatten(0, chosen.shape)
    own_cells = grid[chosen % len(grid)]
    predicted = code.boxes(outputs, own_cells)
    misfit, _ = box_loss(predicted, truth.expand_as(predicted), kind)
    of_cells = {"box": _BOX_GAIN * misfit, **code.own_losses(outputs, own_cells, truth)}
    terms = {name: (losses * quality).sum() / total for name, losses in of_cells.items()}
    return terms | {"cls": F.binary_cross_entropy_with_logits(logits, wanted, reduction="sum") / total}
