import pytest

from nodule_data.inspection.runtime import load_exported
from nodule_data.train.graphs import onnx_file, openvino_file, trace
from tests.inspection.spots import CARD, Spots


@pytest.fixture(scope="session")
def spot_files(tmp_path_factory):
    import onnx
    import openvino

    folder, graph = tmp_path_factory.mktemp("models"), trace(Spots().eval(), CARD)
    (folder / "spots.onnx").write_bytes(onnx_file(onnx.load_from_string(graph), CARD))
    (folder / "spots.zip").write_bytes(openvino_file(openvino.Core().read_model(graph), CARD))
    return {"onnx": folder / "spots.onnx", "openvino": folder / "spots.zip"}


@pytest.fixture(scope="session")
def spot_model(spot_files):
    return load_exported(spot_files["openvino"], "cpu")
