"""The round trip through Labelme itself."""

import json
import shutil
import sys

import pytest
from PIL import Image

from nodule_data import apply
from nodule_data.annotation import labelme_process
from nodule_data.system.extras import missing_modules
from nodule_data.system.findings import NoduleError
from tests.annotation.reviewer import PLATES, SIZE, labels, snapshot, suspect_run
from tests.annotation.screen import LABEL_DIALOG, virtual_screen, wait_for

COPPER = (90, 60, 30)
SHOW_CLASSES = """
import json, pathlib, sys
from nodule_data.annotation.done_window import DoneWindow, QtWidgets
app = QtWidgets.QApplication([])
config = DoneWindow(pathlib.Path(sys.argv[1]))._config
pathlib.Path("classes").write_text(json.dumps([config["labels"], config["epsilon"], config["flags"]]))
"""
EDIT_A_FINISHED_PAGE = """
import json, pathlib, sys
from nodule_data.annotation.done_window import DoneWindow, QtWidgets
app = QtWidgets.QApplication([])
window = DoneWindow(pathlib.Path(sys.argv[1]))
window._follow_folder()
states = []
for step in (window._finish, lambda: window._load_file("0001_a.png"), window.mark_dirty, window._finish):
    step()
    states.append(json.loads(pathlib.Path("0001_a.json").read_bytes())["flags"]["done"])
pathlib.Path("states").write_text(json.dumps(states))
"""
needs_labelme = pytest.mark.skipif(bool(missing_modules("annotate")), reason="needs Labelme")


@needs_labelme
def test_class_names_reach_labelme_as_text(tmp_path, monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    classes = ["08", "1e3", "no", "瘤"]
    settings = labelme_process._settings(classes, {}) | {"epsilon": 4.0}
    with labelme_process._running([sys.executable, "-c", SHOW_CLASSES], tmp_path, settings) as window:
        window.wait()
    assert json.loads((tmp_path / "classes").read_bytes()) == [classes, 4.0, None]


@needs_labelme
def test_an_edit_to_a_finished_page_waits_for_the_done_key(tmp_path, monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    Image.new("RGB", SIZE, COPPER).save(tmp_path / "0001_a.png")
    page = {"version": "5.5.0", "flags": {"done": False}, "shapes": [], "imagePath": "0001_a.png", "imageData": None}
    (tmp_path / "0001_a.json").write_text(json.dumps(page | {"imageWidth": SIZE[0], "imageHeight": SIZE[1]}))
    command = [sys.executable, "-c", EDIT_A_FINISHED_PAGE]
    with labelme_process._running(command, tmp_path, labelme_process._settings([], {})) as window:
        window.wait()
    assert json.loads((tmp_path / "states").read_bytes()) == [True, True, False, True]


@needs_labelme
@pytest.mark.only_on("linux", reason="elsewhere Qt shows a message box")
def test_a_qt_that_cannot_start_is_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "no-such-screen")
    with pytest.raises(NoduleError, match="libxcb-cursor0"), labelme_process.labelme_with_done_key(tmp_path, []) as w:
        w.wait()


@needs_labelme
@pytest.mark.skipif(not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool")
def test_what_labelme_saves_merges_back(tmp_path, source):
    Image.new("RGB", SIZE, COPPER).save(source / "a.png")
    run, home, file = suspect_run(tmp_path / "run", source), tmp_path / "home", tmp_path / "fixes" / "1_a.json"
    home.mkdir()
    before = snapshot(source)
    with virtual_screen(home) as screen, screen.command("annotate", run, "--out", file.parent) as process:
        window = screen.window("1_a.png", process)
        left, top, right, _ = wait_for(lambda: screen.find(COPPER))
        zoom = (right - left) / SIZE[0]

        def click(x, y):
            screen.do(
                "mousemove", round(left + x * zoom), round(top + y * zoom), "sleep", 0.3, "click", 1, "sleep", 0.3
            )

        def answer_dialog(label):
            sent = file.read_bytes()
            dialog = screen.window(LABEL_DIALOG, process)
            screen.do("windowfocus", "--sync", dialog, "key", "ctrl+a", *label, "Return")
            wait_for(lambda: file.read_bytes() not in (b"", sent))
            screen.do("windowfocus", "--sync", window)

        screen.do("windowfocus", "--sync", window)
        click(133, 65)  # the suggestion to move the dent
        screen.do("key", "ctrl+e")
        answer_dialog("dent")
        screen.do("key", "ctrl+r")
        click(160, 10)
        click(190, 30)
        answer_dialog("crack")
        screen.do("key", "ctrl+q")
        assert process.wait(30) == 0
    assert json.loads(file.read_bytes())["version"] != "5.5.0"
    assert not (home / ".labelmerc").exists() and not (home / ".config").exists()
    result = apply(file.parent)
    assert (result.added, result.moved, result.deleted, result.renamed, result.edited) == (1, 1, 0, 0, 0)
    crack, *others = labels(source)["a"]
    assert crack == ("crack", pytest.approx((160, 10, 190, 30), abs=1))
    assert others == [("dent", (92, 48, 136, 82)), *PLATES["a"][:2]]
    assert {name for name, data in snapshot(source).items() if data != before[name]} == {"a.json"}
