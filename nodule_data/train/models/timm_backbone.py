"""timm's classifiers, cut down to the layers that a detector uses."""

from collections.abc import Iterator, Mapping
from copy import deepcopy

import torch
from torch import Tensor, nn

from nodule_data.train.network import Backbone, fold_norms
from nodule_data.train.spec import Spec

_CLASSIFIER_STARTS = ("global_pool", "conv_head")
_PROBE = 64


def _layers(model: nn.Module, prefix: str = "") -> Iterator[tuple[str, nn.Module]]:
    for name, child in model.named_children():
        if name in _CLASSIFIER_STARTS:
            return
        if isinstance(child, nn.Sequential):
            yield from _layers(child, f"{prefix}{name}.")
        else:
            yield prefix + name, child


class _WideDepthwise(nn.Conv2d):
    """Stays in float32 on a CPU, whose bfloat16 gradients for such layers take up to a hundred times as long."""

    def forward(self, x: Tensor) -> Tensor:
        if x.dtype != torch.bfloat16 or x.device.type != "cpu" or not x.requires_grad:
            return super().forward(x)
        with torch.autocast("cpu", enabled=False):
            return super().forward(x.float()).bfloat16()


def _replace_slow_convolutions(parent: nn.Module) -> None:
    for name, old in parent.named_children():
        if type(old) is nn.Conv2d and old.groups > 1 and (old.stride[0] > 1 or old.kernel_size[0] > 3):
            shape = old.in_channels, old.out_channels, old.kernel_size, old.stride, old.padding, old.dilation
            new = _WideDepthwise(*shape, old.groups)
            new.weight, new.bias = old.weight, old.bias
            setattr(parent, name, new)
        _replace_slow_convolutions(old)


class TimmBackbone(Backbone):
    """Taps the last block of each stride. `drop` leaves out that many blocks at the deep end."""

    def __init__(self, name: str, spec: Spec, drop: int = 0) -> None:
        import timm

        super().__init__()
        self.pretrained = name
        model = timm.create_model(name)
        _replace_slow_convolutions(model)
        model.eval()
        named = list(_layers(model))
        if type(named[-1][1]).__name__ == "ConvBnAct":  # widens the last map for the classifier alone
            named.pop()
        ends, x = {}, torch.zeros(1, 3, _PROBE, _PROBE)
        with torch.no_grad():
            for index, (_, layer) in enumerate(named[: len(named) - drop]):
                x = layer(x)
                ends[_PROBE // x.shape[-1]] = index, x.shape[1]
        self._ends = {stride: index for stride, (index, _) in ends.items()}
        self._taps = [self._ends[stride] for stride in spec.strides]
        self.channels = [ends[stride][1] for stride in spec.strides]
        self._names, layers = zip(*named[: self._taps[-1] + 1], strict=True)
        self.layers = nn.Sequential(*layers).train()
        self._settled: list[nn.Module] = []  # a plain list, so that these copies stay out of the weights
        mean, std = (torch.tensor(model.pretrained_cfg[key]).view(1, 3, 1, 1) for key in ("mean", "std"))
        self.register_buffer("gain", 1 / std, persistent=False)
        self.register_buffer("shift", -mean / std, persistent=False)

    def named_layers(self) -> Iterator[tuple[str, nn.Module]]:
        """Under timm's names."""
        return zip(self._names, self.layers, strict=True)

    def load_classifier(self, weights: Mapping[str, Tensor], examples: Tensor) -> None:
        """Take the weights of the whole timm model. Those of another model raise `RuntimeError`.

        `examples` are some training windows, for a backbone that fits the weights to them.
        """
        for name, layer in self.named_layers():
            own = {key.removeprefix(f"{name}."): value for key, value in weights.items() if key.startswith(f"{name}.")}
            layer.load_state_dict(own)

    def settle(self, stride: int) -> None:
        settled = self.layers[: self._ends[stride] + 1].requires_grad_(False)
        folded = deepcopy(settled).eval()
        fold_norms(folded)
        self._settled = list(folded.requires_grad_(False))
        for module in self.modules():  # a CPU spends a sixth of a step on the gradients of these few weights
            if isinstance(module, _WideDepthwise) and module.kernel_size[0] > 3:
                module.weight.requires_grad_(False)

    def scaled(self, images: Tensor) -> Tensor:
        return images * self.gain + self.shift

    def forward(self, images: Tensor) -> list[Tensor]:
        x, maps = self.scaled(images), []
        settled = self._settled if self.training else []
        for index, layer in enumerate(self.layers):
            x = settled[index](x) if index < len(settled) else layer(x)
            if index in self._taps:
                maps.append(x)
        return maps
