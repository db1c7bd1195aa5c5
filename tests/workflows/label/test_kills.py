"""A step of `label` is killed before each of its changes to the disk."""

import shutil
from pathlib import Path

from nodule_data import label, read_dataset
from tests.forking import forking
from tests.workflows.label.person import correct, photographs
from tests.workflows.label.stand_in import stand_in

STEP = f"""
import sys
sys.path.insert(0, {str(Path(__file__).resolve().parents[3])!r})
from nodule_data import Box, label
from tests.workflows.label.stand_in import stand_in
stand_in({{f"plate_{{n:04}}.jpg": [Box("pit", (1, 1, 9, 9))] * 2 for n in range(4)}})
label("photos", "work", app=False, batch=2)
"""
MODULES = ("nodule_data.workflows.label.label", "nodule_data.workflows.retrain", "nodule_data.train.train")


def test_a_kill_at_any_step_loses_no_finished_image(tmp_path, monkeypatch):
    start = tmp_path / "start"
    truth, finished = photographs(start / "photos", 4), {}
    stand_in(truth, monkeypatch.setattr)

    def step(project):
        return label(project / "photos", project / "work", app=False, batch=2)

    for _ in range(2):  # the step that is killed has a run to replace, a page to renew and one to add
        result = step(start)
        file, name = next(iter(result.files.items()))
        correct(Path(result.folder, file), truth[name])
        finished[name] = len(truth[name])

    with forking(*MODULES) as run:
        changes = run(script=STEP, cwd=shutil.copytree(start, tmp_path / "whole")).changes
        assert changes > 30
        for kill_at in range(changes):
            project = shutil.copytree(start, tmp_path / str(kill_at))
            assert run(script=STEP, cwd=project, kill_at=kill_at, power_cut=True).killed
            result = step(project)
            assert {s.name: len(s.boxes) for s in read_dataset(project / "photos").samples} == finished, kill_at
            assert (result.done, len(result.files), result.run) == (2, 2, str(project / "work" / "run")), kill_at
            assert len(list(Path(result.folder).glob("[0-9]*"))) == 8, kill_at
