import pytest
import torch
from torch import nn

from nodule_data.runs.recipe import Recipe
from nodule_data.train.costs import count_parameters
from nodule_data.train.losses.boxes import BOX_LOSSES
from nodule_data.train.models.table import BACKBONES, HEADS, MODELS, NECKS, build_network, model_spec
from nodule_data.train.models.yolo_blocks import PyramidPooling
from nodule_data.train.models.yolov4 import BifpnLite, WeightedNode
from nodule_data.train.spec import Spec

YOLOV4 = 64_040_001


def build(model, classes=2, **parts):
    return build_network(model_spec(Recipe(model=model, **parts)), classes)


@pytest.mark.parametrize(
    ("model", "parts", "classes", "fused", "published", "tolerance"),
    [
        ("yolov5s", {}, 4, True, 7_020_913, 0),
        ("yolov5s", {}, 1, True, 7_012_822, 0),
        ("yolov5s", {"attention": "biformer"}, 4, True, 7_088_241, 0),
        ("yolov5-mv3", {}, 4, True, 1_509_487, 0.04),
        ("yolov5-mv3-biformer", {}, 4, True, 1_531_951, 0.04),
        ("yolov4", {}, 20, False, YOLOV4, 0),
        ("m2-yolov4", {}, 20, False, 0.609 * YOLOV4, 0.01),
        ("m2-bl-yolov4", {}, 20, False, 0.61 * YOLOV4, 0.02),
        ("yolov4", {"backbone": "mobilenetv1"}, 20, False, 0.639 * YOLOV4, 0.01),
        ("yolov4", {"backbone": "mobilenetv3-large"}, 20, False, 0.624 * YOLOV4, 0.01),
        ("yolov4", {"backbone": "ghostnet"}, 20, False, 0.619 * YOLOV4, 0.01),
    ],
)
def test_parameter_counts_are_the_papers(model, parts, classes, fused, published, tolerance):
    with torch.device("meta"):
        network = build(model, classes, **parts)
    assert count_parameters(network.fuse() if fused else network) == pytest.approx(published, rel=tolerance)


def test_repeated_pooling_is_pooling_at_5_9_and_13():
    x = torch.randn(1, 2, 15, 11)
    pooled = [nn.functional.max_pool2d(x, size, 1, size // 2) for size in (5, 9, 13)]
    assert torch.equal(PyramidPooling()(x), torch.cat([x, *pooled], 1))


def test_fusion_divides_rectified_weights_by_their_sum_plus_epsilon():
    node = WeightedNode(1, 3).double()
    node.convolutions = nn.Identity()
    node.weights.data = torch.tensor([1.0, -5, 3], dtype=torch.float64)
    fused = node([torch.tensor(value, dtype=torch.float64) for value in (10.0, 100, 1000)])
    assert fused.item() == pytest.approx((1 * 10 + 3 * 1000) / 4.0001, rel=1e-12)


@torch.no_grad()
def test_bifpn_lite_is_wired_as_equations_2_and_3():
    neck = BifpnLite(Spec(width=4), [3, 5, 7], nn.Identity).double()
    maps = [torch.randn(2, channels, side, side).double() for channels, side in ((3, 8), (5, 4), (7, 2))]

    def fuse(node, *inputs):
        weights = node.weights
        return node.convolutions(sum(w * x for w, x in zip(weights, inputs, strict=True)) / (weights.sum() + 0.0001))

    def up(level, x):
        return neck.reduce[level](x).repeat_interleave(2, 2).repeat_interleave(2, 3)

    p3_in, p4_in, p5_in = (entry(x) for entry, x in zip(neck.entries, maps, strict=True))
    p4_td = fuse(neck.top_down[1], p4_in, up(1, p5_in))
    p3_out = fuse(neck.top_down[0], p3_in, up(0, p4_td))
    p4_out = fuse(neck.bottom_up[0], p4_in, p4_td, neck.shrink[0](p3_out))
    p5_out = fuse(neck.bottom_up[1], p5_in, neck.shrink[1](p4_out))
    expected = [layer(x) for layer, x in zip(neck.exits, (p3_out, p4_out, p5_out), strict=True)]
    torch.testing.assert_close(neck(maps), expected)


TARGETS = torch.tensor([[0.0, 0, 4, 6, 24, 20], [1, 1, 20, 2, 60, 30], [1, 0, 2, 2, 60, 62]])
SWAPS = [{"backbone": name} for name in BACKBONES] + [{"neck": name, "attention": "biformer"} for name in NECKS]


@pytest.mark.parametrize("parts", SWAPS, ids=lambda parts: next(iter(parts.values())))
def test_every_part_learns_in_every_weight_and_folds_without_change(parts):
    torch.manual_seed(0)
    network, images = build("yolov5-mv3", **parts), torch.rand(2, 3, 64, 96)
    sum(network(images, TARGETS).values()).backward()
    assert [name for name, parameter in network.named_parameters() if parameter.grad is None] == []
    with torch.no_grad():
        before = network.eval()(images)
        torch.testing.assert_close(network.fuse()(images), before, rtol=1e-3, atol=1e-3)
    assert not any(isinstance(module, nn.BatchNorm2d) for module in network.modules())


ONE_MODEL_A_HEAD = [next(name for name, spec in MODELS.items() if spec.head == head) for head in HEADS]


@pytest.mark.parametrize("model", [*ONE_MODEL_A_HEAD, "yolo11n"])
def test_every_head_takes_every_box_loss(model):
    values = set()
    for kind in BOX_LOSSES:
        torch.manual_seed(0)
        box = build(model, box_loss=kind)(torch.rand(2, 3, 64, 64), TARGETS)["box"]
        assert box.requires_grad and 0 < box.item() < 100
        values.add(box.item())
    assert len(values) == len(BOX_LOSSES)
