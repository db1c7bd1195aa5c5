import shutil

import pytest

from nodule_data import export, inspect, predict, train_model
from nodule_data.workflows.synthetic_plates import generate_plates


@pytest.fixture(scope="session")
def works(tmp_path_factory):
    """What a user has after a first round: plates, a run, its predictions, an export and a line log."""
    folder = tmp_path_factory.mktemp("works")
    plates = generate_plates(folder / "plates", 20, size=(96, 64))
    run = train_model(plates, folder / "run", epochs=2, imgsz=96, settings={"device": "cpu"})
    shutil.copytree(run.folder, folder / "other")
    predict(run, plates, folder / "results.json")
    export(run, folder / "model.zip", max_drop=100)
    for _ in range(10):
        inspect(folder / "model.zip", plates, log=folder / "line.sqlite")
    return folder
