"""A run of the last release has no picture check, and gains one when it is exported."""

import cv2
import pytest

from nodule_data import export, inspect
from nodule_data.inference.picture_reference import CAUSES
from nodule_data.runs.run import Run
from tests.released.conftest import unpack


@pytest.fixture
def run(tmp_path):
    return Run.open(unpack(tmp_path / "project") / "round2")


def test_the_line_refuses_a_blurred_plate_once_the_run_is_exported_again(run, tmp_path):
    sound = run.folder.parent / "inbox" / "plate_03.png"
    cv2.imwrite(str(blurred := tmp_path / "blurred.png"), cv2.GaussianBlur(cv2.imread(str(sound)), (0, 0), 4))
    assert run.card.picture_check is None
    exported = export(run, tmp_path / "model.zip")
    plates = inspect(exported.file, [sound, blurred]).plates
    assert [(plate.count, plate.error) for plate in plates] == [(3, None), (None, CAUSES["focus"])]
    printed = exported.summary()["card"]
    assert printed["conf"] == exported.card.conf
    assert not {"picture_check", "learned"} & set(printed)


def test_without_its_training_images_the_export_says_what_it_lacks(run, tmp_path, caplog):
    run.folder.joinpath(run.dataset.subset("train").samples[0].image).unlink()
    assert export(run, tmp_path / "model.zip").card.picture_check is None
    assert "will not notice a blurred or dim picture" in caplog.text
