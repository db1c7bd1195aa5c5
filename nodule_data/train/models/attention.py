"""Bi-Level Routing Attention, from BiFormer: equations 2 to 9 of the copper paper."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_HEAD_WIDTH = 32
_NEVER = -1e4  # a score that loses to any real one and still fits half precision


def _full_on_cpu(x: Tensor) -> Tensor:
    return x.float() if x.is_cpu and x.dtype == torch.bfloat16 else x


class RoutingAttention(nn.Module):
    """Each of `regions` x `regions` parts of a map attends to the `routes` parts that are most like it.

    A map that `regions` does not divide is padded at the right and the bottom. The padding takes no part in the
    region means, the routing or the attention.
    """

    def __init__(self, channels: int, regions: int = 8, routes: int = 4) -> None:
        super().__init__()
        self.regions, self.routes = regions, routes
        self.heads = max(channels // _HEAD_WIDTH, 1)
        self.qkv = nn.Conv2d(channels, 3 * channels, 1)
        self.local = nn.Conv2d(channels, channels, 3, padding=1, groups=channels)
        self.project = nn.Conv2d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        side = self.regions
        rows, columns = (height + side - 1) // side, (width + side - 1) // side  # of one region
        qkv = self.qkv(x)
        query, key, value = self._partition(qkv, rows, columns).chunk(3, -1)
        real = self._partition(torch.ones_like(qkv[:, :1]), rows, columns)

        routes = self._route(query.detach(), key.detach(), real)
        key, value, real = (self._gather(tokens, routes) for tokens in (key, value, real))
        inputs = [*map(self._split_heads, (query, key, value)), ((1 - real) * _NEVER).transpose(1, 2).unsqueeze(1)]
        with torch.autocast("cpu", enabled=False):  # in bfloat16, a CPU's backward pass is many times slower
            attended = functional.scaled_dot_product_attention(*map(_full_on_cpu, inputs))
        attended = attended.transpose(1, 2).reshape(batch, side, side, rows, columns, channels)
        attended = attended.permute(0, 5, 1, 3, 2, 4).reshape(batch, channels, side * rows, side * columns)
        attended = functional.pad(attended, (0, width - side * columns, 0, height - side * rows))  # crops
        return self.project(attended + self.local(qkv[:, 2 * channels :]))

    def _partition(self, x: Tensor, rows: int, columns: int) -> Tensor:
        """NCHW to (images x regions, tokens, channels)."""
        batch, channels, height, width = x.shape
        side = self.regions
        x = functional.pad(x, (0, side * columns - width, 0, side * rows - height))
        x = x.reshape(batch, channels, side, rows, side, columns).permute(0, 2, 4, 3, 5, 1)
        return x.reshape(-1, rows * columns, channels).contiguous()

    def _route(self, query: Tensor, key: Tensor, real: Tensor) -> Tensor:
        """Equations 5 and 6: for each region, where its best matches lie in the partition."""
        count = self.regions**2
        filled = real.mean(1)
        query, key = ((t.mean(1) / filled.clamp(min=1e-4)).reshape(-1, count, t.shape[-1]) for t in (query, key))
        affinity = (query @ key.transpose(1, 2)).masked_fill(filled.reshape(-1, 1, count) == 0, _NEVER)
        first = torch.arange(affinity.shape[0], device=affinity.device).reshape(-1, 1, 1) * count
        return (affinity.topk(self.routes).indices + first).flatten()

    def _gather(self, tokens: Tensor, routes: Tensor) -> Tensor:
        """Equations 7 and 8."""
        return tokens.index_select(0, routes).reshape(-1, self.routes * tokens.shape[1], tokens.shape[2])

    def _split_heads(self, tokens: Tensor) -> Tensor:
        return tokens.reshape(-1, tokens.shape[1], self.heads, tokens.shape[2] // self.heads).transpose(1, 2)


class BiFormer(nn.Module):
    """Routing attention as a neck uses it: added to its input, so that it starts as a correction."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.attention = RoutingAttention(channels)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.attention(x)
