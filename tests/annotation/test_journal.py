"""All or nothing."""

import errno
import itertools
import os
import shutil
from pathlib import Path

import pytest

from nodule_data import NoduleError, apply, read_dataset
from nodule_data.annotation import journal
from nodule_data.system.output import APPLYING
from tests.annotation.reviewer import fix_plates, image, rectangle, snapshot
from tests.forking import forking


@pytest.fixture(scope="module")
def killer():
    with forking("nodule_data.workflows.apply") as forked:

        def kill(folder, step, undo=False, power_cut=False):
            """Whether `apply` was killed, rather than done before that step."""
            ended = forked("apply", folder, "--undo" if undo else "--yes", kill_at=step, power_cut=power_cut)
            assert ended.killed or ended.code == 0, ended.stderr
            return ended.killed

        yield kill


@pytest.fixture
def fixes(source, send):
    """Two files to change and one to make, with the source before and after."""
    image(source / "d.png")
    folder = send(source)
    fix_plates(folder)
    with folder.shapes("d") as shapes:
        shapes.append(rectangle("pit", (1, 1, 9, 9)))
    old = snapshot(source)
    apply(folder)
    new = snapshot(source)
    return folder.path, old, new


def restorer(*folders):
    for folder in folders:
        shutil.copytree(folder, f"{folder}.kept")

    def restore():
        for folder in folders:
            shutil.rmtree(folder)
            shutil.copytree(f"{folder}.kept", folder)

    return restore


@pytest.mark.parametrize("undo", [False, True], ids=["apply", "undo"])
def test_killed_at_each_step_the_source_is_wholly_old_or_wholly_new(source, fixes, killer, undo):
    folder, old, new = fixes
    if not undo:
        apply(folder, undo=True)
    restore = restorer(source, folder)
    for step in itertools.count():
        restore()
        killed = killer(folder, step, undo)
        assert snapshot(source) in (old, new), step
        # What is on record agrees with the files: the fixes are due exactly if the source is old.
        assert bool(apply(folder, dry_run=True).files) == (snapshot(source) == old), step
        if not killed:
            break
    assert step > 10 and snapshot(source) == (old if undo else new)


def test_after_a_power_cut_at_each_step_nothing_reads_half_a_change(source, fixes, killer):
    folder, old, new = fixes
    apply(folder, undo=True)
    restore, halves = restorer(source, folder), 0
    for step in itertools.count():
        restore()
        if not killer(folder, step, power_cut=True):
            break
        if {name: data for name, data in snapshot(source).items() if name[0] != "."} not in (old, new):
            halves += 1
            with pytest.raises(NoduleError, match="nodule-data apply"):
                read_dataset(source)
        due = apply(folder, dry_run=True).files
        assert snapshot(source) == (old if due else new), step
    assert halves == 2 and snapshot(source) == new


@pytest.mark.parametrize("failing", ["write_bytes", "replace"])
def test_a_full_disk_or_a_locked_file_changes_nothing(source, fixes, monkeypatch, failing):
    folder, old, _ = fixes
    apply(folder, undo=True)
    real = getattr(Path, failing)

    def fail(path, argument):
        if path.name == ".d.json.applying":
            raise OSError(errno.ENOSPC, "No space left on device", str(path))
        return real(path, argument)

    monkeypatch.setattr(Path, failing, fail)
    with pytest.raises(OSError, match="No space"):
        apply(folder)
    assert snapshot(source) == old


def test_an_edit_while_the_question_is_open_stops_apply(source, send):
    folder = send(source)
    fix_plates(folder)
    edited = snapshot(source) | {"c.json": (source / "c.json").read_bytes() + b"\n"}
    with pytest.raises(NoduleError, match=r"c\.json: was edited while"):
        apply(folder, confirm=lambda _: bool((source / "c.json").write_bytes(edited["c.json"])))
    assert snapshot(source) == edited


def test_undo_does_not_lose_later_work(source, fixes):
    folder, _, new = fixes
    (source / "a.json").write_bytes(new["a.json"] + b" ")
    with pytest.raises(NoduleError, match="later work") as error:
        apply(folder, undo=True)
    assert [finding.file for finding in error.value.findings] == [str(source / "a.json")]
    assert snapshot(source) == new | {"a.json": new["a.json"] + b" "}


def test_two_applies_do_not_share_a_source(tmp_path, source):
    (source / APPLYING).write_text("Another apply is at work.")
    before = snapshot(source)
    with pytest.raises(NoduleError, match="Another apply"):
        journal.commit(tmp_path / "store", [journal.Rewrite(source / "a.json", before["a.json"], b"{}")], [str(source)])
    assert snapshot(source) == before


def test_a_journal_that_came_with_a_folder_is_not_followed(source, fixes):
    folder, _, new = fixes
    (folder / ".applied" / "0001").rename(folder / ".applied" / "pending")
    with pytest.raises(NoduleError, match="not marked"):
        apply(folder)
    assert snapshot(source) == new


def test_permissions_stay_and_undo_restores_the_date(source, send):
    file = source / "a.json"
    file.chmod(0o660)
    os.utime(file, (1e9, 1e9))
    mode, folder = file.stat().st_mode, send(source)
    fix_plates(folder)
    apply(folder)
    assert file.stat().st_mode == mode and file.stat().st_mtime > 1e9
    apply(folder, undo=True)
    assert (file.stat().st_mode, file.stat().st_mtime) == (mode, 1e9)
