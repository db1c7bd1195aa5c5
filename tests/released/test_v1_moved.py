"""Release 0.1.0 stored absolute paths. Its projects can be moved and copied all the same."""

import shutil
from pathlib import Path

import pytest

import nodule_data as nd
from nodule_data.workflows.retrain import rebuild
from tests.identity.photos import renumber


def roots(dataset):
    return {Path(sample.origin.root) for sample in dataset.samples}


@pytest.mark.parametrize("how", ["moved", "copied"])
def test_records_lead_to_their_own_project(request, tmp_path, how):
    if how == "moved":
        project = request.getfixturevalue("moved_project")
    else:
        project = shutil.copytree(request.getfixturevalue("project"), tmp_path / "elsewhere/copy").resolve()
    run = nd.Run.open(project / "round2")
    assert roots(nd.read_dataset(project / "dataset")) == roots(run.dataset) == {project / "plates"}
    assert Path(run.record.parent) == project / "round1"
    assert nd.apply(project / "fixes").added == 2
    assert "裂纹" in nd.read_dataset(project / "plates").classes


def test_a_folder_moved_alone_finds_the_data_that_stayed(project, tmp_path):
    for name in ("dataset", "round1"):
        shutil.move(project / name, tmp_path / name)
    assert roots(nd.read_dataset(tmp_path / "dataset")) == {project / "plates"}
    assert roots(nd.Run.open(tmp_path / "round1").dataset) == {project / "plates"}


def test_renumbered_images_are_known_by_their_boxes(project):
    def contents(dataset):
        return {(s.split, Path(s.origin.root, s.origin.name).read_bytes()) for s in dataset.samples}

    run = nd.Run.open(project / "round2")
    before = contents(run.dataset)
    renumber(project / "plates")
    assert contents(rebuild(run)) == before


def test_overwrite_spares_an_image_that_was_added_to_an_output(project):
    shutil.copy(project / "inbox/plate_03.png", project / "dataset/images/train/new.png")
    with pytest.raises(nd.NoduleError, match="by hand"):
        nd.convert(project / "plates", project / "dataset", overwrite=True)
