"""The blocks that YOLOv4 and YOLOv5 are made of."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from nodule_data.train.network import Backbone


class Conv(nn.Sequential):
    """Convolution, batch norm and activation."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, activation: Callable[[], nn.Module] = nn.SiLU
    ) -> None:
        convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs), activation())


class Bottleneck(nn.Module):
    def __init__(self, channels: int, hidden: int, shortcut: bool, conv: Callable[..., nn.Module] = Conv) -> None:
        super().__init__()
        self.body = nn.Sequential(conv(channels, hidden), conv(hidden, channels, 3))
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x) if self.shortcut else self.body(x)


class CrossStage(nn.Module):
    """Some of the channels pass through `blocks`, and as many go around them."""

    def __init__(
        self, inputs: int, width: int, outputs: int, blocks: list[nn.Module], conv: Callable[..., nn.Module] = Conv
    ) -> None:
        super().__init__()
        self.through = nn.Sequential(conv(inputs, width), *blocks)
        self.around = conv(inputs, width)
        self.join = conv(2 * width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.join(torch.cat([self.through(x), self.around(x)], 1))


class Darknet(Backbone):
    """Stages that each halve the map. The last three are tapped."""

    def __init__(self, stages: list[nn.Module], channels: list[int]) -> None:
        super().__init__()
        self.stages, self.channels = nn.ModuleList(stages), channels

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [images]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[-3:]


class PyramidPooling(nn.Module):
    """A map joined with its maxima over 5, 9 and 13 cells. Pooling by 5 again and again gives the same, faster."""

    def __init__(self) -> None:
        super().__init__()
        self.pool = nn.MaxPool2d(5, 1, 2)

    def forward(self, x: Tensor) -> Tensor:
        maps = [x]
        for _ in range(3):
            maps.append(self.pool(maps[-1]))
        return torch.cat(maps, 1)


def upsample(x: Tensor) -> Tensor:
    return nn.functional.interpolate(x, scale_factor=2.0)
