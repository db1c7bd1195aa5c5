"""The part of a network that tells a defect's pixels from the background.

It gives the maps that `inference/outline_maps.py` describes. The loss looks at a fixed number of points in each box,
and at one point in each cell outside the boxes. So it costs little, and its shapes suit a CUDA graph.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nodule_data.inference.outline_maps import MAP_STEP

POINTS = 24  # along each side of a box
# A box's outline target is the first point's column and row in the map, the steps to the next point along each, and
# then each point's truth from 0 to 1, row by row. A point that is not to be learned has this value.
UNKNOWN = -1.0
GRID_COLUMNS = 4
_BACKGROUND_GAIN = 4.0
_FIRST_VALUE = -2.0  # of every point, since most are background


class OutlineHead(nn.Module):
    def __init__(self, channels: int, stride: int, num_classes: int) -> None:
        """`channels` and `stride` are those of the neck's finest map."""
        super().__init__()
        self.side = stride // MAP_STEP
        self.tower = nn.Sequential(
            nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False),
            nn.BatchNorm2d(channels),
            nn.Conv2d(channels, channels, 1, bias=False),
            nn.BatchNorm2d(channels),
            nn.ReLU(inplace=True),
        )
        self.points = nn.Conv2d(channels, num_classes * self.side**2, 1)
        nn.init.normal_(self.points.weight, std=0.01)
        nn.init.constant_(self.points.bias, _FIRST_VALUE)

    def forward(self, finest: Tensor) -> Tensor:
        return self.points(self.tower(finest)).permute(0, 2, 3, 1)

    def loss(self, maps: Tensor, boxes: Tensor, outlines: Tensor) -> Tensor:
        """Cross-entropy and Dice, as a mean over the boxes that have an outline. Small ones count like large ones."""
        truth = outlines[:, GRID_COLUMNS:]
        known = truth >= 0
        # A GPU adds up the gradients of one place one by one, so the unknown points are spread over the map.
        anywhere = torch.arange(truth.numel(), device=maps.device).view_as(truth) % maps.numel()
        places = torch.where(known, self._places(maps, boxes, outlines[:, :GRID_COLUMNS]), anywhere)
        logits = maps.flatten().index_select(0, places.flatten()).view_as(truth).float()
        truth, counts = truth * known, known.sum(1)
        entropy = (F.binary_cross_entropy_with_logits(logits, truth, reduction="none") * known).sum(1)
        shares = logits.sigmoid() * known
        dice = 1 - (2 * (shares * truth).sum(1) + 1) / (shares.sum(1) + truth.sum(1) + 1)
        return (entropy / counts.clamp(min=1) + dice).sum() / (counts > 0).sum().clamp(min=1)

    def background_loss(self, maps: Tensor, boxes: Tensor) -> Tensor:
        """For the highest point of each cell that no box of its class touches. So a map can be read outside boxes."""
        highest = maps.unflatten(3, (-1, self.side**2)).max(4).values.float().permute(0, 3, 1, 2)
        batch, classes, rows, columns = highest.shape
        x0, y0, x1, y1 = (boxes[:, 2:, None] / (self.side * MAP_STEP)).unbind(1)
        across, down = (torch.arange(count, device=maps.device) for count in (columns, rows))
        touched = ((down + 1 > y0) & (down < y1))[:, :, None] & ((across + 1 > x0) & (across < x1))[:, None]
        owners = (boxes[:, 0] * classes + boxes[:, 1]).long()
        counts = highest.new_zeros(batch * classes, rows, columns).index_add_(0, owners, touched.float())
        losses = F.softplus(highest) * (counts == 0).unflatten(0, (batch, classes))
        return _BACKGROUND_GAIN * losses.sum(1).mean()

    def _places(self, maps: Tensor, boxes: Tensor, grids: Tensor) -> Tensor:
        """Where each box's points are in the flattened maps."""
        _, rows, columns, depth = maps.shape
        image, label = boxes[:, :2, None].long().unbind(1)
        first, step = grids[..., None].long().split(2, 1)
        x, y = (first + step * torch.arange(POINTS, device=maps.device)).unbind(1)
        side = self.side
        across = x // side * depth + x % side + label * side**2
        down = (image * rows + y // side) * (columns * depth) + y % side * side
        return (down[:, :, None] + across[:, None]).flatten(1)
