"""How a cell's outputs stand for a box. A `grid` has x and y of each cell's centre, and its stride.

`dim` is the axis of a cell's values, in the outputs and in the grid.
"""

import torch
from torch import Tensor

_BASE_SIZE = 3.0  # in cells: the box that outputs of zero stand for
_MAX_LOG_SIZE = 6.0

# On the scale of `_to_scale`. Seven go from a cell's centre to 9 cells away, and the last to 82, for any longer box.
_BINS = (-1.35, -0.9, -0.45, 0.0, 0.45, 0.9, 1.35, 3.5)
_PAST_CENTRE = 1.0  # in cells: a thin box may lie beside the centre of the cell that answers for it
_MAX_LOGIT = 30.0
_SPREAD_GAIN = 1.5


class BoxCode:
    values: int  # for each cell

    def boxes(self, outputs: Tensor, grid: Tensor, dim: int = -1) -> Tensor:
        raise NotImplementedError

    def own_losses(self, outputs: Tensor, grid: Tensor, truth: Tensor) -> dict[str, Tensor]:
        """Named terms for each cell, beside the overlap of its box with `truth`."""
        return {}


class CentreAndSize(BoxCode):
    """The offset of the box's centre, and the logarithm of its size."""

    values = 4

    def boxes(self, outputs: Tensor, grid: Tensor, dim: int = -1) -> Tensor:
        (shift, size), (place, stride) = outputs.split(2, dim), grid.split(2, dim)
        centre, half = place + shift * stride, size.clamp(max=_MAX_LOG_SIZE).exp() * (stride * (_BASE_SIZE / 2))
        return torch.cat([centre - half, centre + half], dim)


class EdgeDistributions(BoxCode):
    """For each edge, the odds of some distances (Li et al., Generalized Focal Loss, 2020). Bin by bin, four edges each.

    The distances grow by a factor, so a few bins serve a pinhole and a box that spans the picture.
    """

    values = 4 * len(_BINS)

    def boxes(self, outputs: Tensor, grid: Tensor, dim: int = -1) -> Tensor:
        # The mean under a softmax, as plain sums, which a runtime joins into one pass over the cells.
        odds = [logits.clamp(-_MAX_LOGIT, _MAX_LOGIT).exp() for logits in outputs.split(4, dim)]
        total, weighted = odds[0], odds[0] * _BINS[0]
        for share, value in zip(odds[1:], _BINS[1:], strict=True):
            total, weighted = total + share, weighted + share * value
        place, stride = grid.split(2, dim)
        before, after = (_from_scale(weighted / total) * stride).split(2, dim)
        return torch.cat([place - before, place + after], dim)

    def own_losses(self, outputs: Tensor, grid: Tensor, truth: Tensor) -> dict[str, Tensor]:
        """Cross-entropy with the two bins round each true edge."""
        place, stride = grid.split(2, -1)
        distances = torch.cat([place - truth[..., :2], truth[..., 2:] - place], -1) / stride
        at = _place_among_bins(_to_scale(distances))
        wanted = (1 - (at[..., None, :] - torch.arange(len(_BINS), device=at.device)[:, None]).abs()).clamp(min=0)
        entropy = -(outputs.unflatten(-1, (len(_BINS), 4)).log_softmax(-2) * wanted).sum(-2)
        return {"edges": _SPREAD_GAIN * entropy.mean(-1)}


def _place_among_bins(value: Tensor) -> Tensor:
    """2.25 is a quarter of the way from bin 2 to bin 3."""
    first, *_, last_even, last = _BINS
    even = ((value - first) / (last_even - first)).clamp(0, 1) * (len(_BINS) - 2)
    return even + ((value - last_even) / (last - last_even)).clamp(0, 1)


def _to_scale(cells: Tensor) -> Tensor:
    return ((cells + _PAST_CENTRE).clamp(min=0.1) / (_BASE_SIZE / 2 + _PAST_CENTRE)).log()


def _from_scale(value: Tensor) -> Tensor:
    return value.exp() * (_BASE_SIZE / 2 + _PAST_CENTRE) - _PAST_CENTRE
