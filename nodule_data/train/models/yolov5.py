"""The backbone and the neck of YOLOv5, release 6."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from nodule_data.train.models.yolo_blocks import Bottleneck, Conv, CrossStage, Darknet, PyramidPooling, upsample
from nodule_data.train.network import Neck
from nodule_data.train.spec import Spec


def _c3(inputs: int, outputs: int, depth: int, shortcut: bool) -> CrossStage:
    half = outputs // 2
    return CrossStage(inputs, half, outputs, [Bottleneck(half, half, shortcut) for _ in range(depth)])


def cspdarknet_s(spec: Spec) -> Darknet:
    """The backbone of YOLOv5s, which ends in SPPF."""
    stages: list[nn.Sequential] = [Conv(3, 32, 6, 2)]
    for width, depth in ((64, 1), (128, 2), (256, 3), (512, 1)):
        stages.append(nn.Sequential(Conv(width // 2, width, 3, 2), _c3(width, width, depth, True)))
    stages[-1].extend([Conv(512, 256), PyramidPooling(), Conv(1024, 512)])
    return Darknet(stages, [128, 256, 512])


class C3Panet(Neck):
    """A top-down and then a bottom-up path, each joined by concatenation and a C3 block."""

    def __init__(self, spec: Spec, in_channels: list[int], attention: Callable[[int], nn.Module]) -> None:
        super().__init__()
        self.channels = [spec.width * 2**level for level in range(len(in_channels))]
        lower = self.channels[:-1]
        above = [*lower[1:], in_channels[-1]]
        self.reduce = nn.ModuleList(Conv(wide, width) for wide, width in zip(above, lower, strict=True))
        self.top_down = nn.ModuleList(
            _c3(width + tap, width, spec.depth, False) for width, tap in zip(lower, in_channels, strict=False)
        )
        self.attention = attention(spec.width)
        self.shrink = nn.ModuleList(Conv(width, width, 3, 2) for width in lower)
        self.bottom_up = nn.ModuleList(_c3(2 * width, 2 * width, spec.depth, False) for width in lower)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        x, reduced = maps[-1], {}
        for level in reversed(range(len(maps) - 1)):
            reduced[level] = self.reduce[level](x)
            x = self.top_down[level](torch.cat([upsample(reduced[level]), maps[level]], 1))
        outputs = [self.attention(x)]
        for level, (shrink, node) in enumerate(zip(self.shrink, self.bottom_up, strict=True)):
            outputs.append(node(torch.cat([shrink(outputs[-1]), reduced[level]], 1)))
        return outputs
