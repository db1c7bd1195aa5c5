import pytest
import torch

from nodule_data.train.checkpoint import WEIGHTS
from nodule_data.train.fit.lanes import count_lanes, lanes, move_gradients, twin
from nodule_data.train.fit.trainer import Trainer
from nodule_data.train.models.table import MODELS, build_network

CPU = torch.device("cpu")
BOXES = torch.tensor([[0, 1, 8, 10, 30, 28], [1, 0, 40, 40, 60, 62]], dtype=torch.float32)


@pytest.fixture(autouse=True)
def two_threads():
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


def test_only_a_batch_that_halves_is_shared_and_only_on_several_cores():
    assert [count_lanes(CPU, windows) for windows in (1, 2, 4, 5, 16)] == [1, 1, 2, 1, 2]
    assert count_lanes(torch.device("cuda"), 16) == 1
    with lanes(2):
        assert count_lanes(CPU, 16) == 1
    assert torch.get_num_threads() == 2


def test_lanes_give_the_gradients_of_their_halves_one_after_the_other():
    torch.manual_seed(0)
    network, halves = build_network(MODELS["nodule-n"], 2), torch.rand(2, 2, 3, 64, 64)
    other = twin(network)
    with torch.no_grad():
        for weight in network.parameters():  # as the optimiser does, after the twin was made
            weight.mul_(1.1)

    def backward(model, images):
        sum(model(images, BOXES).values()).backward()

    with lanes(2) as spread:
        list(spread(backward, [network, other], halves))
        move_gradients(other, network)
        shared = [weight.grad for weight in network.parameters()]
        network.zero_grad()
        list(map(backward, [network, network], halves))
    torch.testing.assert_close(shared, [weight.grad for weight in network.parameters()])
    assert all(weight.grad is None for weight in other.parameters())


def test_a_resumed_run_in_lanes_ends_with_the_weights_of_an_unbroken_one(quick, tmp_path, monkeypatch):
    settings, watch = {"epochs": None, "steps": 11}, Trainer._watch
    unbroken = quick(tmp_path / "unbroken", **settings)

    def stop_at_the_sixth_step(trainer, display):
        watch(trainer, display)
        if trainer.state.step == 6:
            trainer._save()
            raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "_watch", stop_at_the_sixth_step)
    with pytest.raises(KeyboardInterrupt):
        quick(tmp_path / "broken", **settings)
    resumed = quick(tmp_path / "broken", resume=True, **settings)
    assert (resumed.folder / WEIGHTS).read_bytes() == (unbroken.folder / WEIGHTS).read_bytes()
