"""A virus scanner holds a file for a moment, and Excel for good. Windows then refuses to rename or delete it."""

import ast
import os
import stat
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

import nodule_data
from nodule_data import NoduleError, apply, inspect, write_dataset
from nodule_data.system import held_files
from nodule_data.system.output import write_file
from tests.annotation.reviewer import Folder, fix_plates, make_source, snapshot
from tests.converters.files import image, labelme, put, read
from tests.line.marks import mark_model, marked

windows_only = pytest.mark.only_on("windows", reason="no other system keeps an open file from being replaced")


@pytest.fixture
def dataset(tmp_path):
    """It has been written to `out` as VOC."""
    image(tmp_path / "in/p.jpg")
    put(tmp_path / "in/p.json", labelme())
    write_dataset(read(tmp_path / "in"), tmp_path / "out", "voc")
    return read(tmp_path / "in")


def overwrite(dataset, tmp_path):
    write_dataset(dataset, tmp_path / "out", "coco", overwrite=True)


def test_an_output_is_replaced_when_each_step_is_refused_once(dataset, tmp_path, holder):
    holder.once()
    overwrite(dataset, tmp_path)
    assert len(holder.refusals) > 3
    assert sorted(os.listdir(tmp_path)) == ["in", "out"] and read(tmp_path / "out").format == "coco"


@pytest.mark.parametrize("step", ["out>.out.old", ".out.partial>out"])
def test_the_old_output_stays_in_its_place_when_a_step_is_refused_for_good(dataset, tmp_path, holder, step):
    holder.for_good(step)
    with pytest.raises(NoduleError, match="out: was not written, because another program has a file in it open"):
        overwrite(dataset, tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["in", "out"] and read(tmp_path / "out").format == "voc"


def test_an_old_output_that_cannot_be_put_back_is_named_and_comes_back_later(dataset, tmp_path, holder):
    holder.for_good("*>out")
    with pytest.raises(NoduleError, match=r"is safe, but is now named \.out\.old"):
        overwrite(dataset, tmp_path)
    holder.let_go()
    with pytest.raises(NoduleError, match="--overwrite"):
        write_dataset(dataset, tmp_path / "out", "coco")
    assert read(tmp_path / "out").format == "voc"


@pytest.mark.parametrize("held", [".out.old>.out.partial", "p.xml"])
def test_an_old_output_that_cannot_be_deleted_does_not_fail_the_new(dataset, tmp_path, holder, caplog, held):
    holder.for_good(held)
    overwrite(dataset, tmp_path)
    assert read(tmp_path / "out").format == "coco" and "The next command" in caplog.text
    holder.let_go()
    overwrite(dataset, tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["in", "out"]


def test_a_held_file_keeps_its_content_and_is_named(tmp_path, holder):
    table = put(tmp_path / "table.csv", "old")
    holder.for_good("table.csv")
    with pytest.raises(PermissionError, match=r"another program has it open.*table\.csv"):
        write_file(table, "new")
    assert table.read_text() == "old" and os.listdir(tmp_path) == ["table.csv"]


def test_another_failure_is_not_waited_for(tmp_path, holder):
    with pytest.raises(FileNotFoundError):
        held_files.rename(tmp_path / "missing", tmp_path / "other")
    assert held_files.time.now == 0


def test_apply_changes_all_files_or_none(tmp_path, holder):
    source = make_source(tmp_path / "source")
    fix_plates(fixes := Folder(source, tmp_path / "fixes"))
    old = snapshot(source)
    holder.once()
    apply(fixes.path)
    changed = sorted(name for name, data in snapshot(source).items() if data != old[name])
    apply(fixes.path, undo=True)
    assert len(changed) > 1 and snapshot(source) == old
    for name in changed:
        holder.for_good(Path(name).name)
        with pytest.raises(PermissionError, match="another program"):
            apply(fixes.path)
        assert snapshot(source) == old


def test_the_line_grades_on_without_its_pictures_and_does_not_wait_long(tmp_path, holder, caplog):
    holder.for_good("*.jpg")
    result = inspect(mark_model(), iter([marked(1), marked(2)]), annotated=tmp_path / "drawn")
    assert [plate.count for plate in result.plates] == [1, 2] and caplog.text.count("is not saved") == 2
    assert os.listdir(tmp_path / "drawn") == [] and held_files.time.now < 1


def test_the_plates_go_to_another_file_if_the_csv_is_held(tmp_path, holder):
    inspect(mark_model(), iter([marked(1)]), csv=tmp_path / "shift.csv")
    holder.for_good("shift.csv")
    with pytest.raises(NoduleError, match=r"The plates are in .*shift-2\.csv"):
        inspect(mark_model(), iter([marked(1), marked(2)]), csv=tmp_path / "shift.csv", overwrite=True)
    assert [len(path.read_bytes().splitlines()) for path in sorted(tmp_path.iterdir())] == [3, 2]


def test_read_only_images_are_linked_or_copied_and_stay_read_only(dataset, tmp_path):
    (source := tmp_path / "in/p.jpg").chmod(stat.S_IREAD)
    next((tmp_path / "out").rglob("p.xml")).chmod(stat.S_IREAD)
    for _ in range(2):
        write_dataset(dataset, tmp_path / "out", "coco", "link", overwrite=True)
    assert sorted(os.listdir(tmp_path)) == ["in", "out"] and not source.stat().st_mode & stat.S_IWRITE


@contextmanager
def really_held(path):
    """Yields a function that makes the other program let go."""
    script = "import sys; file = open(sys.argv[1]); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", script, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        yield other.stdin.close


@windows_only
def test_a_file_that_is_really_held(tmp_path, monkeypatch):
    table = put(tmp_path / "table.csv", "old")
    with really_held(table) as let_go:
        monkeypatch.setattr(held_files, "WAIT_S", 0.1)
        for change in (lambda: write_file(table, "new"), lambda: held_files.delete_folder(tmp_path)):
            with pytest.raises(held_files.HeldFileError):
                change()
        assert table.read_text() == "old"
        monkeypatch.setattr(held_files, "WAIT_S", 60)
        threading.Timer(0.3, let_go).start()
        write_file(table, "new")
    assert table.read_text() == "new" and os.listdir(tmp_path) == ["table.csv"]


def is_bare_change(call):
    name = ast.unparse(call.func)
    if name.endswith("TemporaryDirectory"):
        return "ignore_cleanup_errors=True" not in ast.unparse(call)
    if name.endswith((".rename", ".replace")) and not name.startswith("os."):  # those of text and tables differ
        return len(call.args) == 1 and not call.keywords and not isinstance(call.args[0], ast.Constant)
    return name.endswith((".unlink", "rmtree")) or name in ("os.rename", "os.replace", "os.remove", "shutil.move")


def test_nothing_is_renamed_or_deleted_but_through_held_files():
    modules = set(Path(nodule_data.__file__).parent.rglob("*.py")) - {Path(held_files.__file__)}
    calls = [(module, node) for module in modules for node in ast.walk(ast.parse(module.read_bytes()))]
    bare = [f"{module}:{node.lineno}" for module, node in calls if isinstance(node, ast.Call) and is_bare_change(node)]
    assert bare == []
