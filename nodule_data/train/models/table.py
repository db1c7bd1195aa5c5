"""The detectors and their parts, by name. A new one is a row here."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

from msgspec.structs import replace
from torch import nn

from nodule_data.runs.recipe import LARGER_MODEL, SMALL_MODEL, Recipe
from nodule_data.system.findings import NoduleError
from nodule_data.train.models import papers
from nodule_data.train.models.slim import SlimHead, SlimNeck
from nodule_data.train.models.thin_backbone import ThinBackbone
from nodule_data.train.models.timm_backbone import TimmBackbone
from nodule_data.train.network import Backbone, Head, Neck, Network
from nodule_data.train.outline_head import OutlineHead
from nodule_data.train.spec import Spec

T = TypeVar("T")
Attention = Callable[[int], nn.Module]

_MOBILENETV4 = "mobilenetv4_conv_small.e2400_r224_in1k"
# The layers that are wide on a fine map: they hold few of the weights and take over half of the time.
_COSTLY = ("conv_stem", "blocks.1.0.conv", *(f"blocks.{block}.pw_exp.conv" for block in ("2.0", "2.5", "3.0")))

BACKBONES: dict[str, Callable[[Spec], Backbone]] = {
    "mobilenetv4-thin": partial(ThinBackbone, _MOBILENETV4, drop=2, halved=_COSTLY),
    "mobilenetv4-short": partial(TimmBackbone, _MOBILENETV4, drop=2),
    "mobilenetv4": partial(TimmBackbone, _MOBILENETV4),
    **papers.BACKBONES,
}
NECKS: dict[str, Callable[[Spec, list[int], Attention], Neck]] = {
    "slim": SlimNeck,
    **papers.NECKS,
}
ATTENTIONS: dict[str, Attention] = {
    "none": nn.Identity,
    **papers.ATTENTIONS,
}
HEADS: dict[str, Callable[[Spec, list[int], int], Head]] = {
    "slim": SlimHead,
    **papers.HEADS,
}
_SLIM = Spec(
    neck="slim", head="slim", free_strides=True, edge_distributions=True, dense_towers=True, narrow_stride_4=True
)
MODELS: dict[str, Spec] = {
    SMALL_MODEL: replace(_SLIM, backbone="mobilenetv4-thin"),
    LARGER_MODEL: replace(_SLIM, backbone="mobilenetv4", width=96, depth=2),
    **papers.MODELS,
}
# Examples: every detection model that Ultralytics describes can be named.
STOCK_MODELS = ("yolo11n", "yolo26n", "yolov8s", "yolov10s", "yolov3-tiny")


def _row(table: Mapping[str, T], kind: str, name: str) -> T:
    if name not in table:
        raise NoduleError(f"No {kind} is named {name!r}. Use one of: {', '.join(table)}.")
    return table[name]


def model_spec(recipe: Recipe) -> Spec:
    """The recipe's model, with the parts that the recipe replaces. One that is yet to be chosen is the small one."""
    model = recipe.model or SMALL_MODEL
    parts = {name: getattr(recipe, name) for name in ("backbone", "neck", "attention", "box_loss", "strides")}
    parts = {name: value for name, value in parts.items() if value is not None}
    if model not in MODELS:
        from nodule_data.train.adapter.stock import stock_spec

        if (spec := stock_spec(model)) is None:
            known = ", ".join([*MODELS, *STOCK_MODELS])
            raise NoduleError(f"No model is named {model!r}. Give a .pt file or one of: {known}.")
        if fixed := [name for name in parts if name != "box_loss"]:
            raise NoduleError(f"{model} is a stock model, so its {fixed[0]} cannot be set. Leave that out.")
        return replace(spec, **parts)
    spec = replace(MODELS[model], **parts)
    for table, kind in ((BACKBONES, "backbone"), (NECKS, "neck"), (ATTENTIONS, "attention")):
        _row(table, kind, getattr(spec, kind))
    own = MODELS[model]
    if not (own.free_strides and (spec.backbone, spec.neck) == (own.backbone, own.neck)):
        if spec.strides != own.strides:
            raise NoduleError(f"These parts of {model} have strides {list(own.strides)}. Leave `strides` out.")
        return replace(spec, free_strides=False)
    if not spec.strides or any(b != 2 * a for a, b in zip(spec.strides, spec.strides[1:], strict=False)):
        raise NoduleError(f"strides: each of {list(spec.strides)} must be twice the one before, as in [8, 16, 32].")
    return spec


def build_network(spec: Spec, num_classes: int) -> Network:
    """A network with random weights."""
    if spec.stock is not None:
        from nodule_data.train.adapter.stock import stock_network

        return stock_network(spec, num_classes)
    backbone = _row(BACKBONES, "backbone", spec.backbone)(spec)
    neck = _row(NECKS, "neck", spec.neck)(spec, backbone.channels, _row(ATTENTIONS, "attention", spec.attention))
    head = _row(HEADS, "head", spec.head)(spec, neck.channels, num_classes)
    outlines = OutlineHead(neck.channels[0], spec.strides[0], num_classes) if spec.outlines else None
    return Network(backbone, neck, head, max(spec.strides), outlines)
