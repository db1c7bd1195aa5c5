"""The manual's commands and Python, run as written but for their budgets and windows."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from nodule_data.cli.stages import COMMANDS
from tests.forking import TRAINING, forking

ROOT = Path(__file__).resolve().parents[2]
# The reference lists usages, and the benchmarks need the public sets.
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if page.stem not in ("commands", "benchmarks")
]
EXAMPLE = re.compile(
    rf"^(?: {{4}})?nodule-data (?P<line>(?:{'|'.join(COMMANDS)}) .*)$"
    r"|^\|.*\| `nodule-data (?P<cell>.*)` \|$"
    r"|^rm (?P<removed>\S+)"
    r"|```python\n(?P<python>(?s:.*?))```",
    re.MULTILINE,
)
# What the pages call the things that a reader has already.
NAMES = {
    "plates": ("plates", "DATA", "data", "line1", "line2", "sheets", "line-doubtful", "photos"),
    "run": ("RUN", "RUN2", "RUN3", "OTHER_RUN", "run1"),
    "results.json": ("results.json", "PREDICTIONS"),
    "model.zip": ("model.zip",),
}
SHORT = ["--epochs", "1", "--imgsz", "64", "--device", "cpu"]
QUICK = {
    "train": [*SHORT, "--overwrite"],
    "ablate": [*SHORT, "--no-pretrained"],
    "suspects": ["--epochs", "1", "--folds", "2"],
    "retrain": ["--epochs", "1"],
    "label": ["--no-app", "--set", "epochs=1"],
    "review": ["--no-app"],
    # After one epoch, a model may doubt no label at all.
    "annotate": ["--no-app", "--overwrite", "--image", "plate_0000.jpg"],
    "export": ["--max-drop", "100"],
    "convert": ["--overwrite"],
    "split": ["--overwrite"],
}
QUICK_PYTHON = {"minutes=10": "epochs=1", "int8=True": "max_drop=100", "ready=": "app=False, ready="}


@pytest.fixture(scope="module")
def forked():
    with forking(*TRAINING) as run:
        yield run


def quick(line):
    name, *words = shlex.split(re.sub(r"--(minutes|epochs) \d+", "", line), comments=True)
    return [name, *words, *QUICK.get(name, [])]


def needs_more(line):
    """A window, a camera or a cluster: test_station.py and test_ray.py run those."""
    return line.startswith("station") or "--ray" in line


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_a_page_runs_from_top_to_bottom(forked, works, tmp_path, page):
    text = page.read_text("utf-8")
    for source, names in NAMES.items():
        for name in (name for name in names if name in text and f"--out {name}" not in text):
            (shutil.copytree if (works / source).is_dir() else shutil.copy)(works / source, tmp_path / name)
    for number, image in enumerate(sorted(tmp_path.glob("plates/*.jpg")) if '--group "^(lot' in text else ()):
        for file in (image, image.with_suffix(".json")):
            file.rename(file.with_name(f"lot{number // 2}_{file.name}"))
    place = {"cwd": tmp_path, "env": {"NODULE_DATA_REVIEW": str(tmp_path / "review")}}
    for example in EXAMPLE.finditer(text):
        if script := example["python"]:
            for written, quicker in QUICK_PYTHON.items():
                script = script.replace(written, quicker)
            # A script stands alone, so the commands' outputs make way for its own.
            for name in re.findall(r'(?:write_dataset\(.*|train_model\(\S+|export\(\S+) "(?!yolo)([\w.-]+)"', script):
                if (tmp_path / name).exists():
                    (tmp_path / name).rename(tmp_path / f"earlier-{name}")
            ended = forked(script=script, **place)
        elif example["removed"]:
            (tmp_path / example["removed"]).unlink()
            continue
        elif needs_more(line := example["line"] or example["cell"]):
            continue
        else:
            line, _, saved = line.partition(" > ")
            ended = forked(*quick(line), **place)
            if saved:
                (tmp_path / saved).write_text(ended.stdout, "utf-8")
        assert ended.code == 0, (example[0], ended.stderr)
