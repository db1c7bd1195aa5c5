"""`label` in real Labelme, on a virtual screen, with a real learner in the background."""

import json
import shutil
from pathlib import Path

import psutil
import pytest

from nodule_data import label
from nodule_data.system.extras import missing_modules
from nodule_data.workflows.label.learner import load_forecast
from nodule_data.workflows.label.pages import Pages
from nodule_data.workflows.label.work import Work
from tests.annotation.reviewer import labels
from tests.annotation.screen import LABEL_DIALOG, virtual_screen, wait_for
from tests.workflows.label.person import QUICK, photographs

PATIENCE = 300
SETTINGS = [word for name, value in QUICK.items() for word in ("--set", f"{name}={value}")]


@pytest.mark.skipif(
    bool(missing_modules("annotate")) or not (shutil.which("Xvfb") and shutil.which("xdotool")),
    reason="needs Labelme, Xvfb and xdotool",
)
def test_two_rounds_in_labelme_and_a_kill(tmp_path):
    photos, work, home = tmp_path / "photos", Work(tmp_path / "work"), tmp_path / "home"
    photographs(photos, 7, size=(512, 384))
    home.mkdir()
    command = ("label", photos, "--out", work.folder, "--batch", 2, *SETTINGS)
    with virtual_screen(home) as screen, screen.command(*command) as process:

        def focus(number):
            window = screen.window(f"{number:04}_", process, PATIENCE)
            screen.do("windowsize", window, 1200, 750, "windowfocus", "--sync", window, "sleep", 0.5)
            return window, next(work.pages.glob(f"{number:04}_*.json"))

        def draw_and_finish(number):
            window, file = focus(number)
            shapes = len(json.loads(file.read_bytes())["shapes"])
            screen.do("key", "ctrl+r")
            for x, y in ((400, 300), (460, 360)):
                screen.do("mousemove", "--window", window, x, y, "sleep", 0.3, "click", 1, "sleep", 0.3)
            dialog = screen.window(LABEL_DIALOG, process)
            screen.do("windowfocus", "--sync", dialog, "key", "ctrl+a", *"pit", "Return")
            wait_for(lambda: len(json.loads(file.read_bytes())["shapes"]) > shapes)
            screen.do("windowfocus", "--sync", window, "key", "f")
            wait_for(lambda: json.loads(file.read_bytes())["flags"]["done"])

        def renewed(model):
            """A page ahead has the suggestions of a model other than this one."""
            newest = load_forecast(work).model
            files = (file.read_text() for file in work.offers.glob("[0-9]*.json"))
            return newest != model and any(newest in text for text in files) and newest

        assert focus(1)[1].stem.endswith("_part")
        draw_and_finish(1)  # one box: these plates are not dense, and the part is no label
        draw_and_finish(2)
        _, opened = focus(3)
        as_opened = opened.read_bytes()
        first = wait_for(lambda: renewed(""), PATIENCE)
        assert opened.read_bytes() == as_opened
        assert [len(boxes) for boxes in labels(photos).values()] == [2]  # the part's box, and the new one

        screen.do("key", "a")
        focus(2)
        screen.do("key", "d")
        draw_and_finish(3)
        wait_for(lambda: renewed(first), PATIENCE)
        focus(4)
        family = process.children(recursive=True)
        process.suspend()  # so that it dies before it has seen this page
        screen.do("key", "f")
        wait_for(lambda: json.loads(next(work.pages.glob("0004_*.json")).read_bytes())["flags"]["done"])
        process.kill()
        wait_for(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family))

    result = label(photos, work.folder, app=False, settings=QUICK)
    assert (result.done, result.remaining) == (3, 4) and Path(result.run).is_dir()
    assert len(Pages(work).offers) == 4 + len(result.files)
