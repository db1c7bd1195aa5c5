"""A pretrained backbone with its costliest layers at half their width.

Which channels stay is chosen on the user's own images, and the next layer is refitted by least squares to stand in for
the rest. On metal, many of ImageNet's colour and texture channels only repeat each other.
"""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from nodule_data.train.models.timm_backbone import TimmBackbone
from nodule_data.train.spec import Spec

_RIDGE = 0.01  # of the mean variance: the deepest map gives few more samples than it has channels


class _Waist(NamedTuple):
    """The layers that share one set of channels, then the convolution that reads them and its norm."""

    makers: list[nn.Module]
    reader: nn.Conv2d
    norm: nn.BatchNorm2d

    def narrow(self, kept: Tensor, weight: Tensor) -> None:
        self.reader.weight, self.reader.in_channels = nn.Parameter(weight.contiguous()), len(kept)
        for layer in self.makers:
            layer.weight = nn.Parameter(layer.weight[kept])
            if isinstance(layer, nn.BatchNorm2d):
                layer.bias, layer.num_features = nn.Parameter(layer.bias[kept]), len(kept)
                layer.running_mean, layer.running_var = layer.running_mean[kept], layer.running_var[kept]
            else:
                layer.out_channels = len(kept)
                if layer.groups > 1:
                    layer.groups = layer.in_channels = len(kept)


def _waists(backbone: TimmBackbone, names: Collection[str]) -> Iterator[_Waist]:
    named = [pair for name, layer in backbone.named_layers() for pair in layer.named_modules(prefix=name)]
    named = [(name, module) for name, module in named if isinstance(module, nn.Conv2d | nn.BatchNorm2d)]
    modules = [module for _, module in named]
    for first, last in pairwise(index for index, module in enumerate(modules) if getattr(module, "groups", 0) == 1):
        if named[first][0] in names:
            yield _Waist(modules[first:last], modules[last], modules[last + 1])


def telling_channels(covariance: Tensor, weight: Tensor, count: int) -> Tensor:
    """One by one, the channel that explains most of what the others leave unexplained in the layer's output."""
    kept: list[int] = []
    left = covariance
    felt = torch.einsum("oixy,ojxy->ij", weight, weight).double() @ left
    for _ in range(count):
        gains = (felt * left).sum(0) / left.diag().clamp(min=1e-30)
        gains[kept] = -1
        kept.append(best := int(gains.argmax()))
        share = left[best] / left[best, best]
        felt, left = felt.addr(felt[:, best], share, alpha=-1), left.addr(left[:, best], share, alpha=-1)
    return torch.tensor(kept)


def _refit(waist: _Waist, _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """A hook on the reader, so that each waist is fitted to what the thinned layers before it give."""
    weight, norm, values = waist.reader.weight, waist.norm, inputs[0].transpose(0, 1).flatten(1)
    means, covariance = values.mean(1), values.cov().double()
    covariance.diagonal().add_(_RIDGE * covariance.diag().mean() + 1e-9)
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    kept = telling_channels(covariance, weight * scale.view(-1, 1, 1, 1), len(values) // 2)
    rebuild = torch.linalg.solve(covariance[kept][:, kept], covariance[kept]).T.float()  # all channels from those kept
    norm.running_mean -= weight.sum((2, 3)) @ (means - rebuild @ means[kept])
    waist.narrow(kept, torch.einsum("oixy,ik->okxy", weight, rebuild))
    return inputs[0][:, kept]


class ThinBackbone(TimmBackbone):
    """Halves the outputs of the convolutions in `halved`, and folds the scaling of pixels into the first one."""

    def __init__(self, name: str, spec: Spec, drop: int, halved: Collection[str]) -> None:
        super().__init__(name, spec, drop)
        self._whole = partial(TimmBackbone, name, spec, drop)
        self._halved = halved
        with torch.no_grad():
            for waist in _waists(self, halved):
                kept = torch.arange(waist.reader.in_channels // 2)
                waist.narrow(kept, waist.reader.weight[:, kept])

    def scaled(self, images: Tensor) -> Tensor:
        return images

    @torch.no_grad()
    def load_classifier(self, weights: Mapping[str, Tensor], examples: Tensor) -> None:
        whole = self._whole().eval()
        whole.load_classifier(weights, examples)
        stem, norm = whole.layers[:2]
        norm.running_mean -= (stem.weight * whole.shift).sum((1, 2, 3))
        stem.weight *= whole.gain
        for waist in _waists(whole, self._halved):
            waist.reader.register_forward_pre_hook(partial(_refit, waist))
        whole.layers(examples)
        self.load_state_dict(whole.state_dict())
