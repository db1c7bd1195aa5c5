"""Ultralytics' own detectors behind the interface of ours."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import DetectionModel, torch_safe_load
from ultralytics.utils import ROOT, YAML
from ultralytics.utils.loss import BboxLoss
from ultralytics.utils.ops import xyxy2xywh

from nodule_data.system.findings import NoduleError
from nodule_data.train.losses.boxes import box_loss
from nodule_data.train.network import Backbone, Head, Network
from nodule_data.train.spec import Spec

_DETECTORS = re.compile(r"(yolov?\d+)([a-z]?)(-(?:tiny|spp|ghost|p2|p6))?")


@cache
def _layer_list(name: str) -> dict[str, Any] | None:
    """The description that Ultralytics ships for a detector, as `yolo11n` is `yolo11.yaml` at scale n."""
    if not (parts := _DETECTORS.fullmatch(name)):
        return None
    family, scale, variant = parts.groups("")
    for stem in (name, family + variant):
        for path in (ROOT / "cfg" / "models").glob(f"*/{stem}.yaml"):
            layers = YAML.load(path)
            if scale in layers.get("scales", (scale,) if stem == name else ()):
                return layers | {"scale": scale}
    return None


def read_pt(path: str) -> tuple[str, dict[str, Tensor]]:
    """The stock name and the weights in an Ultralytics checkpoint. The restricted loader runs none of its code."""
    if not Path(path).is_file():
        raise NoduleError(f"{path}: no such file. Download it from github.com/ultralytics/assets/releases.")
    try:
        checkpoint, _ = torch_safe_load(str(Path(path).resolve()), safe_only=True)
        model = checkpoint.get("ema") or checkpoint["model"]
        names = (Path(str(model.yaml.get("yaml_file"))).stem, Path(path).stem)
        weights = {f"model.{key}": value for key, value in model.state_dict().items()}
    except Exception as error:  # a pickle can fail in any way
        raise NoduleError(
            f"{path}: is damaged, or holds more than an Ultralytics model, so it was not opened. Download it again."
        ) from error
    if name := next(filter(_layer_list, names), None):
        return name, weights
    raise NoduleError(f"{path}: holds {names[0]}, which is not a stock detector. Give one such as yolo11n.pt.")


def stock_spec(model: str) -> Spec | None:
    name = read_pt(model)[0] if model.endswith(".pt") else model.removesuffix(".yaml")
    return Spec(stock=name) if _layer_list(name) else None


class _ChosenBoxLoss(BboxLoss):
    def __init__(self, reg_max: int, kind: str) -> None:
        super().__init__(reg_max)
        self.kind = kind

    def forward(self, *arguments: Tensor) -> tuple[Tensor, Tensor]:
        _, predicted, _, truth, scores, total, chosen = arguments[:7]
        misfit, _ = box_loss(predicted[chosen], truth[chosen], self.kind)
        return (misfit * scores[chosen].sum(-1)).sum() / total, super().forward(*arguments)[1]


def _full_precision(raw: Any) -> Any:
    if isinstance(raw, dict):
        return {key: _full_precision(value) for key, value in raw.items()}
    return raw.float() if isinstance(raw, Tensor) else raw


class StockNetwork(Network):
    """Models with a second, NMS-free head predict with the first, so that one post-processing path serves all."""

    thread_safe = False  # the head keeps the grid of the last input

    def __init__(self, spec: Spec, layers: dict[str, Any], num_classes: int) -> None:
        nn.Module.__init__(self)
        self.model = DetectionModel(layers | {"nc": num_classes}, verbose=False)
        self.model.args = get_cfg()  # the gains of its loss
        self.model.end2end = False
        self.model.model[-1].dynamic = True
        self.stride, self._box_loss = int(self.model.stride.max()), spec.box_loss
        self._criterion: Any = None
        # Views of the model's own layers, kept out of the weights.
        backbone = Backbone()
        backbone.layers = self.model.model[: len(layers["backbone"])]
        self.__dict__.update(backbone=backbone, head=Head())

    def forward(self, images: Tensor, targets: Tensor | None = None) -> Any:
        raw = self.model(images)
        if targets is None:
            found = raw[0].transpose(1, 2)
            centre, half = found[..., :2], found[..., 2:4] / 2
            return torch.cat([centre - half, centre + half, found[..., 4:]], 2)
        if self._criterion is None:
            self._criterion = self.model.init_criterion()
            for loss in (getattr(self._criterion, name, self._criterion) for name in ("one2many", "one2one")):
                if self._box_loss != "ciou":
                    loss.bbox_loss = _ChosenBoxLoss(loss.reg_max, self._box_loss)
        size = images.new_tensor([images.shape[3], images.shape[2]] * 2, dtype=torch.float32)
        batch = {"batch_idx": targets[:, 0], "cls": targets[:, 1], "bboxes": xyxy2xywh(targets[:, 2:]) / size}
        with torch.autocast(images.device.type, enabled=False):
            terms, named = self._criterion(_full_precision(raw), batch)
        return {name.removesuffix("_loss"): term / len(images) for name, term in zip(named, terms, strict=True)}

    def fuse(self) -> Network:
        self.eval().model.fuse(verbose=False)
        return self


def stock_network(spec: Spec, num_classes: int) -> Network:
    if (layers := _layer_list(spec.stock or "")) is None:
        raise NoduleError(f"This Ultralytics has no model named {spec.stock!r}. Upgrade it.")
    return StockNetwork(spec, layers, num_classes)
