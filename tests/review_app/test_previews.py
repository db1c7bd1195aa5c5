import base64
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nodule_data.converters.read import read_dataset
from nodule_data.curation.flips import expand
from nodule_data.review_app.previews import shown_files
from nodule_data.system.findings import NoduleError


@pytest.fixture
def odd_images(tmp_path):
    """Each is 40x20 upright, dark with a bright left edge, which its box marks."""
    folder = tmp_path / "plates"
    folder.mkdir()
    upright = np.full((20, 40), 20, np.uint8)
    upright[:, :8] = 240
    turned = Image.Exif()
    turned[0x0112] = 6
    for name in ("plain.png", "scan.tif", "inside.png"):
        Image.fromarray(upright).save(folder / name)
    Image.fromarray(upright.astype(np.uint16) * 16).save(folder / "deep.png")
    Image.fromarray(np.rot90(upright)).save(folder / "turned.jpg", exif=turned)
    shapes = [{"label": "0", "points": [[0, 0], [8, 20]], "shape_type": "rectangle"}]
    for image in list(folder.iterdir()):
        data = base64.b64encode(image.read_bytes()).decode() if image.stem == "inside" else None
        image.with_suffix(".json").write_text(
            json.dumps({"imagePath": image.name, "imageData": data, "shapes": shapes})
        )
    (folder / "inside.png").unlink()
    return folder


def test_every_image_is_shown_upright_in_eight_bits_under_its_box(odd_images, tmp_path):
    dataset = expand(read_dataset(odd_images), ("h",), ("all",))
    files = shown_files(dataset, tmp_path / "previews")
    assert len(files) == 10
    assert [Path(file).name for file in files if Path(file).parent == odd_images] == ["plain.png"]
    for sample, file in zip(dataset.samples, files, strict=True):
        image = Image.open(file)
        assert (image.format in ("JPEG", "PNG"), image.mode in ("L", "RGB"), image.size) == (True, True, (40, 20))
        x0, _, x1, _ = map(int, sample.boxes[0].xyxy)
        pixels = np.asarray(image.convert("L"))
        assert pixels[:, x0:x1].mean() > 200 and pixels[:, 12:28].mean() < 40, sample.name


def test_only_the_preview_of_a_changed_image_is_made_again(odd_images, tmp_path):
    dataset, folder = read_dataset(odd_images), tmp_path / "previews"
    shown_files(dataset, folder)
    before = {(path, path.stat().st_mtime_ns) for path in folder.iterdir()}
    Image.new("RGB", (40, 20)).save(odd_images / "scan.tif")
    shown_files(dataset, folder)
    after = {(path, path.stat().st_mtime_ns) for path in folder.iterdir()}
    assert (len(after), len(after - before)) == (4, 1)


def test_moved_data_is_named(odd_images, tmp_path):
    dataset = read_dataset(odd_images)
    odd_images.rename(tmp_path / "elsewhere")
    with pytest.raises(NoduleError, match=r"deep\.png: no such image \(5 missing\)"):
        shown_files(dataset, tmp_path / "previews")
