"""The backbone and the neck of YOLOv4, and the aluminium paper's other necks: a plain FPN and BiFPN-Lite."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from nodule_data.train.models.yolo_blocks import Bottleneck, Conv, CrossStage, Darknet, PyramidPooling, upsample
from nodule_data.train.network import Neck
from nodule_data.train.spec import Spec

FUSION_EPSILON = 1e-4

_conv = partial(Conv, activation=partial(nn.LeakyReLU, 0.1))
_mish = partial(Conv, activation=nn.Mish)


def cspdarknet_53(spec: Spec) -> Darknet:
    stages: list[nn.Module] = [_mish(3, 32, 3)]
    for width, inner, depth in ((64, 64, 1), (128, 64, 2), (256, 128, 8), (512, 256, 8), (1024, 512, 4)):
        blocks = [*(Bottleneck(inner, width // 2, True, _mish) for _ in range(depth)), _mish(inner, inner)]
        stages.append(nn.Sequential(_mish(width // 2, width, 3, 2), CrossStage(width, inner, width, blocks, _mish)))
    return Darknet(stages, [256, 512, 1024])


def _alternating(inputs: int, width: int, count: int) -> nn.Sequential:
    """Convolutions that alternate 1x1 to `width` and 3x3 to twice that."""
    layers = [_conv(inputs, width)]
    for _ in range(count // 2):
        layers += [_conv(width, 2 * width, 3), _conv(2 * width, width)]
    return nn.Sequential(*layers)


class ConcatNode(nn.Module):
    """Five convolutions over the concatenated inputs."""

    def __init__(self, width: int, inputs: int) -> None:
        super().__init__()
        self.convolutions = _alternating(inputs * width, width, 5)

    def forward(self, maps: list[Tensor]) -> Tensor:
        return self.convolutions(torch.cat(maps, 1))


class WeightedNode(nn.Module):
    """Five convolutions over the inputs' fast normalised fusion: equations 1 to 3 of the aluminium paper."""

    def __init__(self, width: int, inputs: int) -> None:
        super().__init__()
        # The paper draws them from 0 to 1, but a weight that starts near 0 soon crosses it, and ReLU keeps it there.
        self.weights = nn.Parameter(torch.empty(inputs).uniform_(0.5, 1))
        self.convolutions = _alternating(width, width, 5)

    def forward(self, maps: list[Tensor]) -> Tensor:
        weights = self.weights.relu()
        shares = weights / (weights.sum() + FUSION_EPSILON)
        return self.convolutions(sum(shares[index] * x for index, x in enumerate(maps)))


class Fpn(Neck):
    """Pooling on the coarsest map, then a top-down path."""

    node: type[nn.Module] = ConcatNode

    def __init__(self, spec: Spec, in_channels: list[int], attention: Callable[[int], nn.Module]) -> None:
        super().__init__()
        self.widths = [spec.width * 2**level for level in range(len(in_channels))]
        self.channels = [2 * width for width in self.widths]
        *lower, top = self.widths
        pooling = nn.Sequential(_alternating(in_channels[-1], top, 3), PyramidPooling(), _alternating(4 * top, top, 3))
        self.entries = nn.ModuleList([*map(_conv, in_channels, lower), pooling])
        self.reduce = nn.ModuleList(_conv(2 * width, width) for width in lower)
        self.top_down = nn.ModuleList(self.node(width, 2) for width in lower)
        self.attention = attention(spec.width)
        self.exits = nn.ModuleList(_conv(width, 2 * width, 3) for width in self.widths)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        entered = [entry(x) for entry, x in zip(self.entries, maps, strict=True)]
        fused = list(entered)
        for level in reversed(range(len(maps) - 1)):
            fused[level] = self.top_down[level]([entered[level], upsample(self.reduce[level](fused[level + 1]))])
        fused[0] = self.attention(fused[0])
        return [layer(x) for layer, x in zip(self.exits, self.climb(entered, fused), strict=True)]

    def climb(self, entered: list[Tensor], fused: list[Tensor]) -> list[Tensor]:
        """The bottom-up path, which a plain FPN lacks."""
        return fused


class Panet(Fpn):
    skips = False  # an edge from each middle level's input straight to its output

    def __init__(self, spec: Spec, in_channels: list[int], attention: Callable[[int], nn.Module]) -> None:
        super().__init__(spec, in_channels, attention)
        self.skipped = range(1, len(in_channels) - 1) if self.skips else range(0)
        self.shrink = nn.ModuleList(_conv(width, 2 * width, 3, 2) for width in self.widths[:-1])
        self.bottom_up = nn.ModuleList(
            self.node(width, 3 if level in self.skipped else 2) for level, width in enumerate(self.widths) if level
        )

    def climb(self, entered: list[Tensor], fused: list[Tensor]) -> list[Tensor]:
        outputs = fused[:1]
        for level, (shrink, node) in enumerate(zip(self.shrink, self.bottom_up, strict=True), 1):
            skip = [entered[level]] if level in self.skipped else []
            outputs.append(node([*skip, fused[level], shrink(outputs[-1])]))
        return outputs


class BifpnLite(Panet):
    node = WeightedNode
    skips = True
