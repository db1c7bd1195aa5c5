"""Release 0.1.0 stored absolute paths. Its projects can be moved and copied all the same."""

import shutil
from pathlib import Path

import pytest

import nodule_data as nd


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
