import pytest
import safetensors.torch
import torch
from msgspec.structs import replace

from nodule_data import load_image, read_dataset
from nodule_data.train.fit.pretrained import backbone_file
from nodule_data.train.models.table import MODELS, build_network
from nodule_data.train.models.thin_backbone import telling_channels
from nodule_data.workflows.synthetic_plates import generate_plates


@pytest.fixture(scope="module")
def loaded():
    def load(backbone, examples):
        built = build_network(replace(MODELS["nodule-n"], backbone=backbone), 1).backbone
        built.load_classifier(safetensors.torch.load_file(backbone_file(built.pretrained)), examples)
        return built.eval()

    return load


def test_a_channel_that_repeats_another_or_that_nothing_reads_is_left_out():
    values = torch.randn(4, 500, generator=torch.Generator().manual_seed(0))
    values[1] = 3 * values[0]
    weight = torch.tensor([[1.0, 1, 0, 0], [0, 0, 0, 0.1]]).view(2, 4, 1, 1)
    kept = telling_channels(values.cov().double() + 1e-9 * torch.eye(4), weight, 2).tolist()
    assert kept in ([0, 3], [1, 3])


def test_on_unseen_plates_the_thin_backbone_gives_the_whole_one_s_features(loaded, tmp_path):
    samples = read_dataset(generate_plates(tmp_path, 20, size=(192, 192))).samples
    images = torch.stack([torch.from_numpy(load_image(sample)) for sample in samples]).permute(0, 3, 1, 2) / 255
    maps = (loaded(name, images[:16])(images[16:]) for name in ("mobilenetv4-thin", "mobilenetv4-short"))
    for pair in zip(*maps, strict=True):
        thin, whole = ((x - x.mean((0, 2, 3), keepdim=True)).flatten() for x in pair)
        assert torch.cosine_similarity(thin, whole, 0) > 0.7


def test_blank_examples_give_usable_weights(loaded):
    maps = loaded("mobilenetv4-thin", torch.zeros(4, 3, 64, 64))(torch.rand(1, 3, 64, 64))
    assert all(x.isfinite().all() for x in maps)
