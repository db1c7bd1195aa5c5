"""The rows that the two papers add to the model table."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from nodule_data.train.models.anchor_head import AnchorHead
from nodule_data.train.models.attention import BiFormer
from nodule_data.train.models.timm_backbone import TimmBackbone
from nodule_data.train.models.yolov4 import BifpnLite, Fpn, Panet, cspdarknet_53
from nodule_data.train.models.yolov5 import C3Panet, cspdarknet_s
from nodule_data.train.network import Backbone
from nodule_data.train.spec import Spec

BACKBONES: dict[str, Callable[[Spec], Backbone]] = {
    "cspdarknet-s": cspdarknet_s,
    "cspdarknet-53": cspdarknet_53,
    "mobilenetv1": partial(TimmBackbone, "mobilenetv1_100.ra4_e3600_r224_in1k"),
    "mobilenetv2": partial(TimmBackbone, "mobilenetv2_100.ra_in1k"),
    "mobilenetv3-small": partial(TimmBackbone, "mobilenetv3_small_100.lamb_in1k"),
    "mobilenetv3-large": partial(TimmBackbone, "mobilenetv3_large_100.ra_in1k"),
    "ghostnet": partial(TimmBackbone, "ghostnet_100.in1k"),
}
NECKS = {"panet-c3": C3Panet, "panet": Panet, "fpn": Fpn, "bifpn-lite": BifpnLite}
ATTENTIONS = {"biformer": BiFormer}
HEADS = {"anchor": AnchorHead}

_YOLOV5_MV3 = Spec(backbone="mobilenetv3-small", neck="panet-c3", head="anchor", width=64)
_YOLOV4 = Spec(backbone="cspdarknet-53", neck="panet", head="anchor", width=128)
MODELS = {
    "yolov5s": replace(_YOLOV5_MV3, backbone="cspdarknet-s", width=128),
    "yolov5-mv3": _YOLOV5_MV3,
    "yolov5-mv3-biformer": replace(_YOLOV5_MV3, attention="biformer", box_loss="focal-eiou"),
    "yolov4": _YOLOV4,
    "m2-yolov4": replace(_YOLOV4, backbone="mobilenetv2"),
    "m2-bl-yolov4": replace(_YOLOV4, backbone="mobilenetv2", neck="bifpn-lite"),
}
