import pytest
import torch

from nodule_data.converters.read import read_dataset
from nodule_data.curation.split.split import split
from nodule_data.dataset.model import Box, Dataset, Origin, Sample
from nodule_data.train.train import train_model
from nodule_data.workflows.synthetic_plates import generate_plates


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """These networks are too small to gain from more, and threads that wait for a busy core are very slow."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def plate_folder(tmp_path_factory):
    return generate_plates(tmp_path_factory.mktemp("plates"), 12, size=(128, 96))


@pytest.fixture(scope="session")
def plates(plate_folder):
    return split(read_dataset(plate_folder), (60, 20, 20))


@pytest.fixture(scope="session")
def quick(plates):
    """Train for a few steps from random weights, so that nothing is downloaded."""

    def train(out, data=plates, **changes):
        arguments = {
            name: changes.pop(name) for name in ("start", "sampling", "resume", "overwrite") if name in changes
        }
        score = changes.pop("score", False)
        settings = {"pretrained": False, "epochs": 2, "imgsz": 64, "batch": 4, "device": "cpu"} | changes
        return train_model(data, out, settings=settings, score=score, **arguments)

    return train


@pytest.fixture(scope="session")
def described():
    """A dataset of which only the sizes matter: images of `size`, each with boxes of the given widths and heights."""

    def make(size, boxes, count=4):
        drawn = tuple(Box("a", (0, 0, w, h)) for w, h in boxes)
        samples = (Sample(f"{i}.jpg", "", *size, Origin("", "", "voc"), drawn, "train") for i in range(count))
        return Dataset(tuple(samples), ("a",))

    return make
