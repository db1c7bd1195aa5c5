"""Everything that release 0.1.0 stored still opens, and means what it meant. Never change a sample to pass a test."""

import csv
import json
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

import nodule_data as nd

CLASSES = ("nodule", "pit")
SPLITS = {"train": {3, 4, 7, 8, 10, 11}, "val": {0, 2, 9}, "test": {1, 5, 6}}
# Each plate's nodules, then its pit, as they were drawn. An applied fix has since widened plate 2's first box.
DRAWN = [
    [(39, 34, 54, 49), (70, 6, 86, 22)],
    [(42, 34, 61, 53), (7, 5, 25, 23)],
    [(42, 41, 60, 59), (36, 9, 50, 23), (71, 38, 90, 57)],
    [(69, 11, 86, 28), (43, 34, 59, 50), (74, 41, 90, 57)],
    [(37, 10, 53, 26), (74, 4, 90, 20), (37, 36, 56, 55)],
    [(10, 8, 24, 22), (8, 37, 23, 52), (38, 42, 57, 61)],
    [(2, 39, 17, 54), (71, 34, 90, 53), (43, 35, 61, 53)],
    [(34, 38, 50, 54), (6, 38, 21, 53), (38, 6, 57, 25)],
    [(43, 9, 60, 26), (42, 43, 57, 58), (7, 35, 21, 49)],
    [(7, 39, 26, 58), (37, 9, 52, 24), (5, 8, 22, 25)],
    [(9, 43, 28, 62), (4, 3, 21, 20), (66, 3, 80, 17)],
    [],
]
BEFORE = {n: [("pit" if box == row[-1] else "nodule", box) for box in row] for n, row in enumerate(DRAWN)}
NOW = BEFORE | {2: [("nodule", (42, 41, 62, 59)), *BEFORE[2][1:]]}
# The model's boxes and scores on plate 3, from left to right.
FOUND = [(43.42, 34.14, 58.82, 49.81, 0.813), (69.37, 10.95, 85.71, 27.86, 0.765), (74.51, 41.42, 89.89, 56.89, 0.778)]


def number(sample):
    return int(sample.origin.name.removeprefix("plate_").removesuffix(".png"))


def boxes(sample):
    return [(box.label, tuple(round(value, 2) for value in box.xyxy)) for box in sample.boxes]


def labels(project):
    return {number(sample): boxes(sample) for sample in nd.read_dataset(project / "plates").samples}


def splits(dataset):
    return {split: set(map(number, dataset.subset(split).samples)) for split in dataset.splits}


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def check_flipped(dataset, expected, project):
    """The data of `dataset/` and of every run: each plate, and a mirrored copy of those in train."""
    assert (dataset.classes, dataset.splits) == (CLASSES, {"train": 12, "val": 3, "test": 3})
    assert splits(dataset) == SPLITS
    for sample in dataset.samples:
        wanted, pixels = expected[number(sample)], np.array(Image.open(project / "plates" / sample.origin.name))
        if sample.name.endswith("_h.png"):
            assert sample.origin.transform.flip_h
            wanted, pixels = [(c, (96 - x1, y0, 96 - x0, y1)) for c, (x0, y0, x1, y1) in wanted], pixels[:, ::-1]
        assert boxes(sample) == wanted
        assert Path(sample.origin.root) == project / "plates"
        assert np.array_equal(nd.load_image(sample, dataset.intensity), pixels)


def test_the_source(project):
    assert labels(project) == NOW


def test_a_converted_output(project):
    dataset = nd.read_dataset(project / "dataset")
    check_flipped(dataset, BEFORE, project)
    assert (dataset.format, dataset.findings) == ("yolo", ())
    assert dataset.recipe == {
        "split": {"ratios": [50, 25, 25], "seed": 0, "group": None, "folds": None},
        "expand": {"flips": ["h"], "splits": ["train"]},
    }
    assert splits(nd.split(project / "plates", seed=5, keep=project / "dataset")) == SPLITS


def test_a_tiled_output(project):
    tiles = nd.read_dataset(project / "tiles")
    assert (tiles.format, tiles.classes, tiles.box_count, tiles.findings) == ("coco", CLASSES, 45, ())
    assert (tiles.splits, splits(tiles)) == ({"train": 11, "val": 6, "test": 6}, SPLITS)
    assert tiles.recipe["tile"] == {"size": 64, "overlap": 0.2, "empty": 0.1, "seed": 0}
    for tile in tiles.samples:
        x, whole = tile.origin.transform.x, np.array(Image.open(project / "plates" / tile.origin.name))
        assert np.array_equal(nd.load_image(tile, tiles.intensity), whole[:, x : x + 64])
        for box in tile.boxes:
            label, (x0, y0, x1, y1) = BEFORE[number(tile)][box.id]
            assert (box.label, box.xyxy) == (label, (max(x0 - x, 0), y0, min(x1 - x, 64), y1))


def test_a_run(project):
    run = nd.Run.open(project / "round1")
    check_flipped(run.dataset, BEFORE, project)
    assert (run.record.fingerprint, run.record.parent, len(run.predictions())) == ("4e12c213fb0473cc", None, 881)
    result = nd.evaluate(run).summary()
    assert [result[key] for key in ("split", "tp", "fp", "fn")] == ["test", 8, 1, 0]
    assert (result["map50"], result["map"]) == pytest.approx((0.9835, 0.8761), abs=1e-4)
    assert result["thresholds"] == pytest.approx({"nodule": 0.3876, "pit": 0.3876}, abs=1e-4)


def test_a_moved_run_finds_its_images(moved_project):
    check_flipped(nd.Run.open(moved_project / "round1").dataset, BEFORE, moved_project)


def test_a_runs_suspects(project):
    sent = nd.annotate(project / "round1", project / "out", suspicion=0.8, app=False)
    assert (sent.images, sent.suggestions) == (6, 6)
    assert next(iter(sent.files.values())) == "images/val/plate_00.png"


def test_a_retrained_run(project):
    run = nd.Run.open(project / "round2")
    check_flipped(run.dataset, NOW, project)
    assert (Path(run.record.parent), len(run.predictions())) == (project / "round1", 932)
    assert len(nd.compare([project / "round1", run]).evaluations) == 2
    summary = json.loads((run.folder / "round.json").read_bytes())["summary"]
    assert (summary["hard"], summary["changes"]["val"]) == (2, {"new": 0, "gone": 0, "relabelled": 1})


def test_retraining_keeps_the_splits_and_the_recipe_and_finds_the_hard_examples(project):
    result = nd.retrain(project / "round1", project / "round3", epochs=1, settings={"device": "cpu"})
    check_flipped(result.run.dataset, NOW, project)
    summary = result.summary()
    assert (summary["hard"], summary["hard_held_out"], summary["test_labels_changed"]) == (2, 0, False)
    assert summary["changes"]["val"] == {"new": 0, "gone": 0, "relabelled": 1}
    assert summary["before"]["map50"] == pytest.approx(0.9835, abs=0.01)
    before, after = (load_file(project / name / "weights.safetensors") for name in ("round1", "round3"))
    assert {name: array.shape for name, array in after.items()} == {name: array.shape for name, array in before.items()}
    recipe = json.loads((project / "round3" / "run.json").read_bytes())["recipe"]
    assert [recipe[key] for key in ("model", "strides", "imgsz", "crop", "lr")] == ["nodule-n", [8], 96, 64, 0.01]


# INT8 arithmetic differs between processors.
@pytest.mark.parametrize(("model", "slack"), [("round1", 0.01), ("model.onnx", 0.01), ("model.zip", 0.1)])
def test_a_model_finds_what_it_found(project, model, slack):
    found = nd.predict(project / model, project / "inbox/plate_03.png", device="cpu")
    found = found.query("score > 0.3876").sort_values("x0")
    assert list(found.label) == ["nodule", "nodule", "pit"]
    assert found[["x0", "y0", "x1", "y1"]].to_numpy() == pytest.approx(np.array(FOUND)[:, :4], abs=10 * slack)
    assert found.score.to_numpy() == pytest.approx(np.array(FOUND)[:, 4], abs=slack)


@pytest.mark.parametrize(
    ("model", "conf", "grades", "grade"),
    [("model.onnx", 0.387576, (30, 100, {}), "Good"), ("model.zip", 0.388164, (2, 5, {"pit": (0, 3)}), "Neutral")],
)
def test_an_exports_card(project, model, conf, grades, grade):
    card = nd.load_exported(project / model).card
    assert (card.classes, card.size, card.stride, card.scale, card.iou, card.vote) == (CLASSES, 96, 8, None, 0.5, 0.75)
    assert card.class_conf == pytest.approx({"nodule": conf, "pit": conf}, abs=1e-6)
    assert (card.grades, card.about["int8"]) == (nd.Grades(*grades), model == "model.zip")
    (plate,) = nd.inspect(project / model, project / "inbox/plate_03.png").plates
    assert (plate.grade, plate.counts) == (grade, {"nodule": 2, "pit": 1})


def test_a_line_log_is_read_and_goes_on(project, cli):
    log = project / "line.sqlite"
    assert nd.read_log(log) == {"Good": 2, "Neutral": 0, "Poor": 1, "Error": 1}
    nd.inspect(project / "model.zip", project / "inbox/plate_03.png", log=log)
    cli("log", log, "--csv", project / "log.csv")
    rows = list(csv.DictReader((project / "log.csv").read_text("utf-8-sig").splitlines()))
    assert [(Path(r["file"]).name, r["grade"], r["count"], r["count:pit"], Path(r["model"]).name) for r in rows] == [
        ("empty.png", "Error", "", "", "model.onnx"),
        ("plate_03.png", "Good", "3", "1", "model.onnx"),
        ("plate_11.png", "Good", "0", "0", "model.onnx"),
        ("plate_03.png", "Poor", "3", "1", "model.zip"),
        ("plate_03.png", "Neutral", "3", "1", "model.zip"),
    ]
    assert rows[0]["error"].startswith("the image cannot be read")
    assert datetime.fromisoformat(rows[0]["time"]).timestamp() == 1799069135
    with closing(sqlite3.connect(log)) as database:  # only the station's window shows shifts
        assert database.execute("SELECT start FROM shifts").fetchall() == [(1799069135.3581283,)]


def test_fixes_that_were_not_applied(project, cli):
    result = cli("apply", project / "fixes", "--yes", "--json").json
    assert [result[key] for key in ("added", "moved", "deleted", "new_classes")] == [2, 1, 0, ["裂纹"]]
    assert labels(project) == NOW | {
        0: [*NOW[0], ("nodule", (1.88, 9.95, 15.88, 24.12))],
        5: [("nodule", (12, 9, 26, 23)), *NOW[5][1:]],
        11: [("裂纹", (5, 6, 25, 36))],
    }


def test_applied_fixes_are_known_and_can_be_undone(project):
    fixes, before = project / "applied-fixes", contents(project / "plates")
    assert json.loads(before[".nodule-data/hard-examples.json"])["images"] == ["plate_03.png", "plate_04.png"]
    assert nd.apply(fixes).files == ()
    assert nd.apply(fixes, undo=True).undone
    del before[".nodule-data/hard-examples.json"]
    assert contents(project / "plates") == before | {"plate_02.json": before["plate_02.json"].replace(b"62", b"60")}
    assert labels(project) == BEFORE
    again = nd.apply(fixes)
    assert (again.moved, again.hard, labels(project)) == (1, 2, NOW)


def test_verdicts_in_the_app_outlast_reopening_and_are_applied(reviewed_project):
    project, run = reviewed_project, reviewed_project / "round1"
    stored = nd.apply(run, dry_run=True)
    assert (stored.added, stored.deleted, stored.renamed, stored.moved, stored.hard) == (1, 1, 1, 1, 1)
    shown = nd.review(run, app=False)
    assert (shown.images, shown.boxes, shown.tp, shown.fp, shown.fn) == (18, 46, 8, 1, 0)
    tagged = nd.annotate(run, project / "later", tag="later", app=False)
    assert list(tagged.files.values()) == ["images/val/plate_09.png"]
    assert nd.apply(run).changes == stored.changes
    assert labels(project) == NOW | {
        1: [*NOW[1], ("nodule", (69.91, 5.67, 88.37, 24.26))],
        6: NOW[6][1:],
        7: [("pit", (34, 38, 50, 54)), *NOW[7][1:]],
        8: [("nodule", (43, 9, 67, 26)), *NOW[8][1:]],
    }
    hard = json.loads((project / "plates/.nodule-data/hard-examples.json").read_bytes())
    assert hard["images"] == ["plate_03.png", "plate_04.png", "plate_09.png"]


def test_verdicts_in_the_app_are_found_after_the_project_has_moved(reviewed_project):
    moved = reviewed_project.rename(reviewed_project.with_name("elsewhere"))
    result = nd.apply(moved / "round1")
    assert (result.added, result.deleted, result.renamed, result.moved, result.hard) == (1, 1, 1, 1, 1)
    assert labels(moved)[6] == NOW[6][1:]


def test_an_ablation_resumes_without_training(project):
    weights = project / "ablation/runs/01-eiou/weights.safetensors"
    written = weights.stat().st_mtime_ns
    settings = {"pretrained": False, "strides": [8], "imgsz": 96, "crop": 64, "batch": 8, "device": "cpu", "amp": False}
    grid = {"eiou": {"box_loss": "eiou"}}
    result = nd.ablate(project / "dataset", project / "ablation", grid, epochs=1, settings=settings, resume=True)
    row = result.summary()["rows"]["eiou"]
    assert (row["run"], row["parameters_fused"], round(row["map50"], 4)) == ("runs/01-eiou", 37302, 0.0116)
    assert weights.stat().st_mtime_ns == written


@pytest.mark.parametrize(
    ("folder", "kind"), [("demo", "demo's folder"), ("round1", "is a run"), ("fixes", "fixes and")]
)
def test_other_folders_are_not_taken_for_datasets(project, folder, kind):
    with pytest.raises(nd.NoduleError, match=kind):
        nd.read_dataset(project / folder)
