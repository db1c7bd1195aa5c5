"""Photographs that were renamed without their label files are not learned with each other's labels."""

import json

import pytest

from nodule_data import NoduleError, convert
from tests.identity.photos import boxes, draw, move, photograph, photographs, renumber, retrain, swap, train


def make_good(image):
    file = image.with_suffix(".json")
    file.write_text(json.dumps(json.loads(file.read_bytes()) | {"shapes": []}))


@pytest.fixture
def source(tmp_path):
    source = photographs(tmp_path / "src", range(10))
    draw(source / "003.png", 5)
    make_good(source / "004.png")
    return source


def stops(run, out):
    with pytest.raises(NoduleError, match="belong to another") as stop:
        retrain(run, out)
    assert not out.exists()
    return {finding.file[-8:]: finding.message for finding in stop.value.findings}


@pytest.mark.parametrize("how", [None, {"tile": 32, "overlap": 0}, {"flip": "h"}])
def test_swapped_photographs_stop_the_round_until_their_labels_follow(source, tmp_path, how):
    if how:
        convert(source, tmp_path / "out", to="yolo", split=(0.6, 0.2, 0.2), images="copy", **how)
    run = train(tmp_path / "out" if how else source, tmp_path / "run1")
    before = boxes(run.dataset)
    swap(source / "003.png", source / "004.png")
    named = stops(run, tmp_path / "run2")
    assert "was 004.png" in named.pop("003.json") and "was 003.png" in named.pop("004.json") and not named
    swap(source / "003.png", source / "004.png")
    assert boxes(retrain(run, tmp_path / "run2").dataset) == before


def test_a_bad_plate_that_takes_a_good_ones_name_is_not_learned_as_good(source, tmp_path):
    run = train(source, tmp_path / "run1")
    (source / "003.png").replace(source / "004.png")
    (source / "003.json").unlink()
    assert set(stops(run, tmp_path / "run2")) == {"004.json"}
    move(source / "004.png", source / "really good.png")
    assert len(retrain(run, tmp_path / "run2").dataset.samples) == 9


def test_a_new_photograph_does_not_get_the_labels_of_one_that_moved_on(source, tmp_path):
    run = train(source, tmp_path / "run1")
    (source / "003.png").replace(source / "004.png")
    photograph(source / "003.png", 50, labelled=False)
    assert "is now 004.png" in stops(run, tmp_path / "run2")["003.json"]


def test_labels_that_moved_with_their_photographs_may_be_changed(source, tmp_path):
    run = train(source, tmp_path / "run1")
    renumber(source)
    new = draw(source / "003.png", 5)
    assert boxes(retrain(run, tmp_path / "run2").dataset) >= {new, (3, 5)}
