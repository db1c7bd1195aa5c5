import pytest

from nodule_data.inspection.runtime import load_exported
from nodule_data.train.graphs import convert, trace
from tests.inspection.spots import CARD, Spots


@pytest.fixture(scope="session")
def spot_files(tmp_path_factory):
    folder, graph = tmp_path_factory.mktemp("models"), trace(Spots().eval(), CARD)
    files = {"onnx": folder / "spots.onnx", "openvino": folder / "spots.zip"}
    for format, path in files.items():
        path.write_bytes(convert(graph, format)(CARD))
    return files


@pytest.fixture(scope="session")
def spot_model(spot_files):
    return load_exported(spot_files["openvino"], "cpu")
