import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from PIL import Image

from nodule_data.converters.predictions.frame import COLUMNS, write_predictions
from nodule_data.converters.read import read_dataset
from nodule_data.evaluation.suspects.ranking import save_suspects
from nodule_data.review_app.database import connect
from nodule_data.runs.recipe import Recipe
from nodule_data.runs.run import Run, RunRecord, fingerprint

# Every plate has these six labels, in this order. Each scored plate gets one error of each cause.
LABELS = [
    ("nodule", (10, 10, 30, 30)),
    ("nodule", (50, 10, 70, 30)),
    ("nodule", (90, 10, 110, 30)),
    ("nodule", (10, 60, 30, 80)),
    ("pit", (50, 60, 70, 80)),
    ("pit", (90, 60, 110, 80)),
]
PREDICTIONS = [
    ("nodule", 10, 10, 30, 31, 0.5),  # found; the second label is never seen
    ("nodule", 90, 10, 110, 30, 0.02),  # below the threshold
    ("nodule", 19, 64, 39, 84, 0.8),  # badly placed
    ("nodule", 50, 60, 70, 80, 0.8),  # wrong class
    ("pit", 90, 60, 110, 80, 0.9),  # found
    ("nodule", 130, 90, 150, 110, 0.85),  # background
    *(("nodule", 12 * n, 100, 12 * n + 10, 110, 0.03) for n in range(9)),  # noise, which keeps the threshold above it
]
SPLITS = ("train", "train", "train", "val", "test", "test", "test")


def write_plates(folder):
    folder.mkdir()
    rng = np.random.default_rng(0)
    for number in range(len(SPLITS)):
        pixels = rng.integers(90, 130, (120, 160, 3), np.uint8)
        for _, (x0, y0, x1, y1) in LABELS:
            pixels[y0 + 3 : y1 - 3, x0 + 3 : x1 - 3] += 90
        Image.fromarray(pixels).save(folder / f"plate_{number}.png")
        shapes = [{"label": label, "points": [box[:2], box[2:]], "shape_type": "rectangle"} for label, box in LABELS]
        annotation = {"imagePath": f"plate_{number}.png", "imageWidth": 160, "imageHeight": 120, "shapes": shapes}
        (folder / f"plate_{number}.json").write_text(json.dumps(annotation))
    return folder


def write_run(folder, plates, predictions=PREDICTIONS):
    """A finished run with made-up predictions, and no training."""
    dataset = read_dataset(plates)
    samples = tuple(replace(s, split=split) for s, split in zip(dataset.samples, SPLITS, strict=True))
    dataset = replace(dataset, samples=samples)
    run = Run(folder)
    run.save_dataset(dataset)
    run.save_record(RunRecord(Recipe(), fingerprint(dataset), {}, finished=True))
    for split in ("val", "test"):
        rows = [(sample.name, *row) for sample in samples if sample.split == split for row in predictions]
        write_predictions(pd.DataFrame(rows, columns=list(COLUMNS)), dataset, run.predictions_file(split))
    return Run.open(folder)


def write_suspects(run):
    """One suggestion of each kind, on the first plate."""
    nothing = ("", *[np.nan] * 5)
    rows = [
        ("missing", 0.9, -1, "nodule", 130, 10, 150, 30, "nodule", 130, 10, 150, 30, 0.9),
        ("spurious", 0.8, 1, "nodule", *LABELS[1][1], *nothing),
        ("badly_placed", 0.7, 3, "nodule", *LABELS[3][1], "nodule", 19, 64, 39, 84, 0.8),
        ("wrong_class", 0.6, 4, "pit", *LABELS[4][1], "nodule", 51, 60, 70, 80, 0.8),
    ]
    columns = "kind suspicion box_id label x0 y0 x1 y1 suggested_label sx0 sy0 sx1 sy1 score".split()  # noqa: SIM905
    save_suspects(run, pd.DataFrame(rows, columns=columns).assign(image="plate_0.png", split="train", likely=True))


def read_shapes(plates, number):
    annotation = json.loads((plates / f"plate_{number}.json").read_text())
    return [(shape["label"], tuple(n for point in shape["points"] for n in point)) for shape in annotation["shapes"]]


@pytest.fixture(scope="session")
def made():
    writers = {"plates": write_plates, "run": write_run, "suspects": write_suspects}
    return SimpleNamespace(**writers, shapes=read_shapes, labels=LABELS, predictions=PREDICTIONS)


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """One real MongoDB for a module, in a folder of its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("FIFTYONE_DATABASE_URI", raising=False)
        patch.setenv("NODULE_DATA_REVIEW", str(tmp_path_factory.mktemp("review")))
        with connect() as connection:
            yield connection


@pytest.fixture(scope="session")
def serving():
    """Run `review` as a user does. The process has its JSON as `.result`, and gets Ctrl-C at the end."""

    @contextmanager
    def serve(*arguments, **options):
        command = [sys.executable, "-m", "nodule_data", "review", *map(str, arguments), "--json", "--no-browser"]
        # A shell that ran the tests in the background left Ctrl-C ignored.
        posix = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)} if os.name == "posix" else {}
        with subprocess.Popen(command, stdout=subprocess.PIPE, **posix, **options) as process:
            try:
                process.result = json.loads(process.stdout.readline())
                assert "error" not in process.result, process.result
                yield process
            finally:
                process.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
                process.wait(60)

    return serve


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("no Chromium on PATH")
    # No name resolves, so the page can reach only the App's own address.
    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-gpu", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)
