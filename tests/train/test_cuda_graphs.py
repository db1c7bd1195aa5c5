import pytest
import torch

from nodule_data.train.cuda_graphs import PADDING, Replay
from nodule_data.train.models.table import MODELS, build_network

BOXES = torch.tensor([[0, 1, 8, 10, 30, 28], [0, 0, 40, 40, 60, 62], [1, 1, 2, 30, 50, 44]], dtype=torch.float32)
LIGHT = ("nodule-n", "yolov5-mv3-biformer")  # one of each head


def gradients(network):
    found = torch.cat([parameter.grad.flatten() for parameter in network.parameters() if parameter.grad is not None])
    network.zero_grad()
    return found


def loss_of(network):
    def loss(images, targets):
        terms = network(images, targets)
        return sum(terms.values()), terms

    return loss


@pytest.mark.parametrize("name", LIGHT)
def test_padding_the_targets_changes_no_gradient(name):
    torch.manual_seed(0)
    network, images = build_network(MODELS[name], 2), torch.rand(2, 3, 64, 64)
    found = []
    for targets in (BOXES, torch.cat([BOXES, torch.tensor([PADDING] * 5)])):
        loss_of(network)(images, targets)[0].backward()
        found.append(gradients(network))
    assert found[0].abs().max() > 0
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-4)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
@pytest.mark.parametrize("name", LIGHT)
def test_a_replayed_step_gives_the_gradients_of_a_plain_one(name):
    torch.manual_seed(0)
    network = build_network(MODELS[name], 2).cuda()
    replay = Replay(network, loss_of(network))
    for targets in (BOXES, BOXES[:1], BOXES[:0], BOXES.repeat(200, 1)):  # the last outgrows the recording
        images, targets = torch.rand(2, 3, 64, 64).cuda(), targets.cuda()
        replay.backward(images, targets)
        replayed = gradients(network)
        loss_of(network)(images, targets)[0].backward()
        assert (replayed - gradients(network)).norm() < 0.01 * replayed.norm()
