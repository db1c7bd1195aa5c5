import json

import pytest

from nodule_data import read_dataset, write_dataset
from tests.converters.test_any_format import FORMATS

COUNTS = {
    "neu-det": (1800, 4189),
    "rebar": (250, 30942),
    "alu-sheet": (400, 1065),
    "steel-bars": (70, 4604),
    "copper": (3, 10),
    "droplets": (24, 1952),  # and one stray click
}


@pytest.mark.parametrize("name", COUNTS)
def test_every_set_converts_to_every_format(real_data, tmp_path, name):
    source = read_dataset(real_data / name)
    for to in FORMATS:
        write_dataset(source, tmp_path / to, to, images="link")
        dataset = read_dataset(tmp_path / to)
        assert (len(dataset.samples), dataset.box_count) == COUNTS[name]
        assert (dataset.splits, dataset.classes) == (source.splits, source.classes)
        assert not any(box.crowd for sample in dataset.samples for box in sample.boxes)


def test_steel_bars_agrees_with_its_authors_export(real_data):
    dataset = read_dataset(real_data / "steel-bars")
    for split in ("train", "test"):
        export = json.loads((real_data / f"steel-bars/{split}.json").read_bytes())
        ours = {sample.name.rpartition("/")[2]: sample for sample in dataset.subset(split).samples}
        assert len(ours) == len(export["images"])
        for image in export["images"]:
            theirs = [a["bbox"] for a in export["annotations"] if a["image_id"] == image["id"]]
            # The author's boxes are those of the polygons drawn as masks, which widens some by a second pixel.
            corners = [pytest.approx((x, y, x + w, y + h), abs=2) for x, y, w, h in theirs]
            assert [box.xyxy for box in ours[image["file_name"]].boxes] == corners
