"""The round trip through Labelme itself."""

import json
import shutil

import pytest
from PIL import Image

from nodule_data import apply
from nodule_data.system.extras import missing_modules
from tests.annotation.reviewer import PLATES, SIZE, labels, snapshot, suspect_run
from tests.annotation.screen import virtual_screen, wait_for

COPPER = (90, 60, 30)


@pytest.mark.skipif(
    bool(missing_modules("annotate")) or not (shutil.which("Xvfb") and shutil.which("xdotool")),
    reason="needs Labelme, Xvfb and xdotool",
)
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
            dialog = screen.window("^Labelme$", process)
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
