import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import ops

from nodule_data.system.findings import NoduleError
from nodule_data.train.losses.anchor import match_anchors, nearest_cells
from nodule_data.train.losses.boxes import BOX_LOSSES, box_loss
from nodule_data.train.models.anchor_head import AnchorHead
from nodule_data.train.models.anchors import fit_anchors
from nodule_data.train.spec import Spec

# A 4x2 box on a 3x4 one: overlap 2, union 18, hull 5x5, centres (2, 1) and (3.5, 3).
PREDICTED, TRUTH = [0.0, 0, 4, 2], [2.0, 1, 5, 5]
IOU = 2 / 18
DIOU = 1 - IOU + (1.5**2 + 2**2) / 50
ASPECT = 4 / math.pi**2 * (math.atan(3 / 4) - math.atan(4 / 2)) ** 2
EIOU = DIOU + (4 - 3) ** 2 / 25 + (2 - 4) ** 2 / 25
WORKED_OUT = {
    "giou": 1 - IOU + (25 - 18) / 25,
    "diou": DIOU,
    "ciou": DIOU + ASPECT**2 / (1 - IOU + ASPECT),
    "eiou": EIOU,
    "focal-eiou": math.sqrt(IOU) * EIOU,
}
boxes = st.tuples(st.floats(0, 50), st.floats(0, 50), st.floats(1, 60), st.floats(1, 60)).map(
    lambda box: ops.box_convert(torch.tensor(box, dtype=torch.float64), "xywh", "xyxy")
)


@pytest.mark.parametrize("kind", BOX_LOSSES)
@pytest.mark.parametrize(("scale", "dtype"), [(1, torch.float32), (256, torch.float16)])
def test_box_losses_have_the_values_of_their_equations(kind, scale, dtype):
    loss, iou = box_loss(scale * torch.tensor(PREDICTED, dtype=dtype), scale * torch.tensor(TRUTH, dtype=dtype), kind)
    assert (loss.item(), iou.item()) == pytest.approx((WORKED_OUT[kind], IOU), abs=1e-6)


@given(boxes, boxes)
def test_box_losses_agree_with_torchvision(predicted, truth):
    oracles = {
        "giou": ops.generalized_box_iou_loss,
        "diou": ops.distance_box_iou_loss,
        "ciou": ops.complete_box_iou_loss,
    }
    for kind, oracle in oracles.items():
        assert box_loss(predicted, truth, kind)[0].item() == pytest.approx(oracle(predicted, truth).item(), abs=1e-5)


def test_the_focal_weight_passes_no_gradient():
    predicted = torch.tensor(PREDICTED, requires_grad=True)
    plain, focal = (
        torch.autograd.grad(box_loss(predicted, torch.tensor(TRUTH), kind)[0], predicted)[0]
        for kind in ("eiou", "focal-eiou")
    )
    torch.testing.assert_close(focal, math.sqrt(IOU) * plain)


@pytest.mark.parametrize("kind", BOX_LOSSES)
@pytest.mark.parametrize("box", [TRUTH, [9.0, 9, 9, 9], [20.0, 20, 30, 30]], ids=["exact", "a point", "apart"])
def test_gradients_are_finite_at_the_edges(kind, box):
    predicted = torch.tensor(box, requires_grad=True)
    box_loss(predicted, torch.tensor(TRUTH), kind)[0].backward()
    assert predicted.grad.isfinite().all()


def test_an_unknown_loss_lists_the_known_ones():
    with pytest.raises(NoduleError, match="focal-eiou"):
        box_loss(torch.tensor(PREDICTED), torch.tensor(TRUTH), "siou")


def test_anchors_find_the_clusters_in_order_of_area():
    shapes = np.array([[6, 6], [5, 20], [22, 6], [20, 20], [12, 70], [80, 14], [60, 60], [50, 200], [200, 190]])
    sizes = np.repeat(shapes, 50, 0)
    np.testing.assert_allclose(fit_anchors(sizes).reshape(9, 2), shapes, rtol=0.05)
    np.testing.assert_array_equal(fit_anchors(sizes, seed=3), fit_anchors(sizes, seed=3))


def test_one_box_is_enough_for_anchors():
    np.testing.assert_allclose(fit_anchors([[30, 10]]), np.broadcast_to([30, 10], (3, 3, 2)), rtol=0.3)


def test_a_box_goes_to_anchors_within_four_times_its_size_or_else_to_the_nearest():
    anchors = torch.tensor([[[10.0, 10], [10, 50]], [[39, 39], [41, 41]]])
    matched = match_anchors(torch.tensor([[10.0, 10], [2, 400]]), anchors)
    assert matched.tolist() == [[[True, False], [True, False]], [[False, True], [False, False]]]


def test_a_centre_claims_its_cell_and_the_two_nearest():
    assert nearest_cells(torch.tensor([[2.2, 5.9]])).tolist() == [[[2, 5], [1, 5], [2, 6]]]


def silent_head():
    """One level of 2x2 cells with every output at zero, and one anchor that fits a 16-pixel box."""
    head = AnchorHead(Spec(strides=(16,), box_loss="diou"), [4], 2)
    head.anchors.copy_(torch.tensor([[[16.0, 16], [100, 100], [200, 200]]]))
    return head, [torch.zeros(1, 2, 2, 3, 7)]


def test_zero_outputs_decode_to_the_anchor_in_the_middle_of_its_cell():
    head, raw = silent_head()
    assert head.decode(raw)[0, 3].tolist() == [16, 0, 32, 16, 0.25, 0.25]


def test_the_anchor_loss_has_the_value_of_its_equations():
    head, raw = silent_head()
    raw[0][0, 0, 0, 0, 4:] = torch.tensor([1.0, -2, 3])
    # The centre (6, 6) leans towards neighbours outside the image, so its own cell alone answers, with 0, 0, 16, 16.
    terms = head.loss(raw, torch.tensor([[0.0, 1, 0, 0, 12, 12]]))
    iou, softplus = 144 / 256, lambda x: math.log1p(math.exp(x))
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(
        {
            "box": 0.05 * (1 - iou + 8 / 512),
            "obj": (11 * math.log(2) + softplus(1) - iou) / (3 * 40 * 40),
            "cls": 0.5 / 80 * (softplus(-2) + softplus(-3)),
        },
        rel=1e-5,
    )


def test_good_images_teach_objectness_alone():
    head, raw = silent_head()
    terms = head.loss(raw, torch.zeros(0, 6))
    assert terms["box"] == terms["cls"] == 0 < terms["obj"]


@pytest.mark.parametrize("kind", BOX_LOSSES)
def test_descending_the_anchor_loss_leads_decoding_to_the_labels(kind):
    head = AnchorHead(Spec(box_loss=kind), [1, 1, 1], 3)
    targets = torch.tensor([[0.0, 2, 5, 9, 25, 21], [1, 1, 40, 2, 90, 60]])
    head.prepare((targets[:, 4:] - targets[:, 2:4]).numpy(), 96, 0)
    raw = [torch.zeros(2, 64 // stride, 96 // stride, 3, 8, requires_grad=True) for stride in head.strides]
    optimizer = torch.optim.Adam(raw, 0.1)
    for _ in range(60):
        optimizer.zero_grad()
        sum(head.loss(raw, targets).values()).backward()
        optimizer.step()
    for found, target in zip(head.decode(raw), targets, strict=True):
        best = found[found[:, 4:].amax(1).argmax()]
        assert best[4:].argmax() == target[1]
        assert ops.box_iou(best[None, :4], target[None, 2:]) > 0.9
