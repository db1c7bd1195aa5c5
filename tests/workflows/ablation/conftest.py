import pytest

from nodule_data.workflows.synthetic_plates import generate_plates


@pytest.fixture(scope="session")
def plates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("papers") / "plates"
    generate_plates(folder, 20, size=(96, 64))
    return folder
