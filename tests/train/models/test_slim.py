import pytest
import timm
import torch
from msgspec.structs import replace

from nodule_data.train.models.box_codes import CentreAndSize, EdgeDistributions
from nodule_data.train.models.slim_loss import Cells, aligned_loss, assign
from nodule_data.train.models.table import MODELS, build_network


@pytest.fixture(params=[CentreAndSize, EdgeDistributions])
def code(request):
    return request.param()


def blank(code, batch=1, classes=2):
    return Cells(torch.zeros(batch, 80, code.values), torch.zeros(batch, 80, classes), [(8, 8), (4, 4)], (8, 16))


@pytest.mark.parametrize(("name", "limit"), [("nodule-n", 1_300_000), ("nodule-s", 4_000_000)])
def test_size(name, limit):
    assert sum(parameter.numel() for parameter in build_network(MODELS[name], 20).parameters()) <= limit


def test_the_backbone_computes_what_timm_does():
    backbone = build_network(MODELS["nodule-s"], 1).backbone.eval()
    whole, images = timm.create_model(backbone.pretrained).eval(), torch.rand(1, 3, 64, 96)
    backbone.load_classifier(whole.state_dict(), images)
    mean, std = (torch.tensor(whole.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    expected = whole.blocks[:3](whole.bn1(whole.conv_stem((images - mean) / std)))
    torch.testing.assert_close(backbone(images)[1], expected, rtol=1e-3, atol=1e-4)


def test_fusing_and_settling_change_no_output():
    network, images = build_network(MODELS["nodule-n"], 3), torch.rand(2, 3, 64, 96)
    network(images)  # moves the norms' statistics
    expected = network.eval()(images)
    network.backbone.settle(8)
    network.backbone.training = True
    torch.testing.assert_close(network(images), expected, rtol=1e-3, atol=1e-3)
    torch.testing.assert_close(network.fuse()(images), expected, rtol=1e-3, atol=1e-3)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in network.modules())


@pytest.mark.parametrize("box", [(16, 16, 17, 17), (0, 31.5, 64, 32), (63, 63, 64, 64), (0, 0, 64, 64)])
def test_every_box_gets_a_cell_in_its_own_image(code, box):
    cells = blank(code, batch=2)
    chosen, quality = assign(cells, code.boxes(cells.boxes, cells.grid()).flatten(0, 1), torch.tensor([[1.0, 0, *box]]))
    assert quality.max() > 0 and (chosen >= 80).all()


def test_a_cell_answers_for_one_box_only(code):
    cells, targets = blank(code), torch.tensor([[0.0, 0, 8, 8, 32, 32], [0, 0, 13, 9, 38, 33]])
    chosen, quality = assign(cells, code.boxes(cells.boxes, cells.grid())[0], targets)
    first, second = (set(chosen[row][quality[row] > 0].tolist()) for row in (0, 1))
    assert first and second and not first & second


def test_the_loss_leads_to_the_boxes_and_their_classes(code):
    cells, targets = blank(code), torch.tensor([[0.0, 1, 4, 6, 20, 30], [0, 0, 40, 44, 62, 47]])
    optimizer = torch.optim.Adam([cells.boxes.requires_grad_(), cells.logits.requires_grad_()], 0.1)
    for step in range(200):
        optimizer.param_groups[0]["lr"] = 0.2 * (1 - step / 200)
        optimizer.zero_grad()
        sum(aligned_loss(cells, code, targets, "ciou").values()).backward()
        optimizer.step()
    found = code.boxes(cells.boxes, cells.grid())[0, cells.logits[0].argmax(0)]
    torch.testing.assert_close(found, targets[[1, 0], 2:], atol=0.5, rtol=0)


def test_a_batch_of_good_images_only_lowers_the_scores(code):
    cells = blank(code)
    cells.logits.requires_grad_()
    terms = aligned_loss(cells, code, torch.zeros(0, 6), "ciou")
    terms["cls"].backward()
    assert terms["box"] == 0 and (cells.logits.grad > 0).all()


def test_edges_are_the_mean_of_their_distributions_and_stay_finite():
    code, grid = EdgeDistributions(), torch.tensor([[100.0, 200, 8]])
    outputs = torch.randn(1, 8, 4, generator=torch.Generator().manual_seed(0)) * 3
    scale = (outputs.softmax(1) * torch.tensor([*torch.linspace(-1.35, 1.35, 7), 3.5])[:, None]).sum(1)
    reach = (2.5 * scale.exp() - 1) * 8 * torch.tensor([-1, -1, 1, 1])
    torch.testing.assert_close(code.boxes(outputs.flatten(1), grid), grid[:, [0, 1, 0, 1]] + reach)
    assert code.boxes(outputs.flatten(1) * 1e4, grid).isfinite().all()


@pytest.mark.parametrize("length", [20, 250, 600, 1536])
def test_a_cell_of_stride_16_can_give_a_box_as_long_as_the_largest_input(length):
    code, grid = EdgeDistributions(), torch.tensor([[800.0, 100, 16]])
    truth = torch.tensor([[800 - length / 2, 95, 800 + length / 2, 105]])
    outputs = torch.zeros(1, code.values, requires_grad=True)
    optimizer = torch.optim.Adam([outputs], 0.5, (0.8, 0.9))
    for step in range(200):
        optimizer.param_groups[0]["lr"] = 0.5 * (1 - step / 200)
        optimizer.zero_grad()
        code.own_losses(outputs, grid, truth)["edges"].sum().backward()
        optimizer.step()
    torch.testing.assert_close(code.boxes(outputs, grid), truth, atol=0.01 * length, rtol=0)


def test_stride_4_is_half_as_wide_and_still_gives_a_candidate_for_each_cell():
    network = build_network(replace(MODELS["nodule-n"], strides=(4, 8, 16)), 2).eval()
    assert network.neck.channels == [32, 64, 64]
    assert network(torch.rand(1, 3, 64, 64)).shape == (1, 16**2 + 8**2 + 4**2, 6)
