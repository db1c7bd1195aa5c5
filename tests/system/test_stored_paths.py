"""A record finds its own project's files after a move or a copy."""

import json
import ntpath
import os
import shutil
from types import SimpleNamespace

import pytest

from nodule_data.system import records, stored_paths
from nodule_data.system.stored_paths import StoredPath


class Note(records.Record, tag="note"):
    files: dict[StoredPath, list[StoredPath]]
    text: str = ""
    parent: StoredPath | None = None


def make(project, *folders):
    files = {}
    for folder in folders:
        folder.mkdir(parents=True)
        (folder / "a.png").touch()
        files[str(folder)] = [str(folder / "a.png")]
    records.save(project / "run/note.json", Note(files, text="../plates"))


def found(run):
    note = records.load(run / "note.json", Note)
    assert note.text == "../plates"
    assert all(files == [os.path.join(folder, "a.png")] for folder, files in note.files.items())
    return list(note.files)


def test_paths_are_stored_relative(tmp_path):
    make(tmp_path, tmp_path / "plates", tmp_path / "run/own")
    stored = json.loads((tmp_path / "run/note.json").read_bytes())
    assert stored["files"] == {"../plates": ["../plates/a.png"], "./own": ["./own/a.png"]}
    assert found(tmp_path / "run") == [str(tmp_path / "plates"), str(tmp_path / "run/own")]


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_project_takes_its_own_files_along_and_leaves_the_others(tmp_path, carry):
    make(tmp_path / "a", tmp_path / "a/plates", tmp_path / "share/lot")
    (tmp_path / "deeper").mkdir()
    carry(tmp_path / "a", tmp_path / "deeper/b")
    assert found(tmp_path / "deeper/b/run") == [str(tmp_path / "deeper/b/plates"), str(tmp_path / "share/lot")]


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_folder_that_went_alone_finds_what_stayed(tmp_path, carry):
    make(tmp_path / "a", tmp_path / "a/plates")
    carry(tmp_path / "a/run", tmp_path / "renamed")
    assert found(tmp_path / "renamed") == [str(tmp_path / "a/plates")]


def test_a_copy_that_lost_a_folder_does_not_take_the_originals(tmp_path):
    make(tmp_path / "a", tmp_path / "a/plates", tmp_path / "a/more")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    shutil.rmtree(tmp_path / "b/more")
    assert found(tmp_path / "b/run") == [str(tmp_path / "b/plates"), str(tmp_path / "b/more")]


def test_a_copy_that_renamed_its_only_source_does_not_take_the_originals(tmp_path):
    make(tmp_path / "a", tmp_path / "a/plates")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    (tmp_path / "b/plates").rename(tmp_path / "b/lot1")
    assert found(tmp_path / "b/run") == [str(tmp_path / "b/plates")]


@pytest.mark.wine_lacks("symbolic links")
def test_a_link_to_the_source_is_no_renamed_copy_of_it(tmp_path):
    make(tmp_path / "a", tmp_path / "a/plates")
    shutil.copytree(tmp_path / "a/run", tmp_path / "b/run")
    (tmp_path / "b/link").symlink_to(tmp_path / "a/plates")
    assert found(tmp_path / "b/run") == [str(tmp_path / "a/plates")]


def test_another_drive_stays_absolute(monkeypatch):
    monkeypatch.setattr(stored_paths, "os", SimpleNamespace(path=ntpath, sep="\\"))
    note = Note({r"C:\work\plates": [r"C:\work\plates\lot\a.png"], r"D:\lot": [r"D:\lot\a.png"]}, parent=r"C:\work")
    stored = stored_paths.to_relative(note, r"C:\work\run")
    assert stored == Note({"../plates": ["../plates/lot/a.png"], r"D:\lot": [r"D:\lot\a.png"]}, parent="..")
    assert stored_paths.to_absolute(stored, r"C:\work\run", r"C:\work\run") == note
