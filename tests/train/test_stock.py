import pytest
import safetensors.torch
import torch

from nodule_data.runs.recipe import Recipe
from nodule_data.system.findings import NoduleError
from nodule_data.train.checkpoint import WEIGHTS, load_network
from nodule_data.train.models.table import STOCK_MODELS, build_network, model_spec
from nodule_data.train.spec import Spec


@pytest.mark.parametrize("name", STOCK_MODELS)
def test_every_listed_name_is_known(name):
    assert model_spec(Recipe(model=name)).stock == name


@pytest.mark.parametrize("name", ["yolo11n", "yolo26n"])
def test_the_box_loss_can_be_chosen(name):
    def terms(kind):
        torch.manual_seed(0)
        network = build_network(Spec(stock=name, box_loss=kind), 2)
        return network(torch.rand(2, 3, 64, 64), torch.tensor([[1.0, 1, 10, 12, 50, 40]]))

    usual, other = terms("ciou"), terms("eiou")
    assert usual["cls"] == other["cls"] and 0 < usual["box"] < other["box"]


def test_a_pt_file_gives_the_model_and_its_weights(quick, tmp_path):
    model = build_network(Spec(stock="yolo26n"), 80).model
    model.yaml["yaml_file"] = "yolo26n.yaml"
    torch.save({"model": model}, tmp_path / "best.pt")
    run = quick(tmp_path / "run", model=str(tmp_path / "best.pt"), pretrained=True, lr=1e-9, epochs=1)
    (tmp_path / "best.pt").unlink()
    trained = safetensors.torch.load_file(run.folder / WEIGHTS)
    torch.testing.assert_close(trained["model.model.0.conv.weight"], model.model[0].conv.weight)
    network, _ = load_network(run)
    found = network(torch.rand(1, 3, 64, 96))
    assert found.shape == (1, 126, 5) and (found[..., 2:4] > found[..., :2]).all()


def test_code_in_a_pt_file_does_not_run(quick, tmp_path):
    class Touches:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"model": Touches()}, tmp_path / "yolo11n.pt")
    for changes in ({"model": str(tmp_path / "yolo11n.pt")}, {"weights": str(tmp_path / "yolo11n.pt")}):
        with pytest.raises(NoduleError, match="holds more than"):
            quick(tmp_path / "run", **changes)
    assert not (tmp_path / "ran").exists()


def test_a_run_cannot_bring_its_own_layer_list(tmp_path):
    (tmp_path / "yolo11n.yaml").write_text("activation: print('ran')")
    with pytest.raises(NoduleError, match="no model named"):
        build_network(Spec(stock=str(tmp_path / "yolo11n")), 1)
