"""`log --report` and `evaluate --line`."""

import json
import zipfile
from datetime import datetime
from pathlib import Path

import lxml.html
import pytest

from nodule_data.dataset.model import Box
from nodule_data.evaluation.answer import evaluation_answer
from nodule_data.evaluation.evaluate import evaluate
from nodule_data.line.labelled_plates import graded_by_line, line_summary
from nodule_data.line.log import LineLog
from nodule_data.line.plate import Defect, Plate
from nodule_data.line.report import write_log_report
from nodule_data.system.findings import NoduleError
from tests.evaluation.scenes import dataset
from tests.evaluation.test_outlines import plate, polygon, predicted
from tests.line.marks import line_file, marked, save

SCALED_RULE = "[[camera]]\nmm_per_pixel = 1\n[[rule]]\ngrade = 'Poor'\n"


def test_the_report_has_yield_by_day_and_shift_and_shows_places_and_drift(cli, tmp_path):
    log, start = tmp_path / "line.sqlite", datetime(2026, 3, 2, 6).timestamp()
    pit = Defect("pit", [0, 0, 1, 1], 0.9, [0.95, 0.05], "<front>")
    with LineLog(log) as logbook:
        logbook.query("PRAGMA synchronous = OFF")
        for number in range(480):  # ten an hour. One in four is Poor, and the lamp fails near the end
            defects, look = [pit] * (number % 4 == 0), {"brightness": 120 if number < 390 else 60, "sharpness": 9}
            grade = "Poor" if defects else "Good"
            logbook.add(Plate(start + 360 * number, "a", grade, len(defects), defects=defects, **look))
    result = cli("log", log, "--until", "2026-03-04", "--report", tmp_path / "line.html", "--json").json
    assert result["grades"] == {"Good": 315, "Neutral": 0, "Poor": 105, "Error": 0}
    page = lxml.html.parse(tmp_path / "line.html").getroot()
    rows = [[cell.text for cell in row] for row in page.iter("tr")]
    assert ["2026-03-03", "240", "75.0%"] in [row[:3] for row in rows]
    assert ["2026-03-02 22:00", "80", "75.0%"] in [row[:3] for row in rows]
    assert ["0%-17%", *["0.0%"] * 5, "100.0%"] in rows and "<front>" in page.text_content()
    assert "Brightness: out of limits at 1 of" in page.text_content()
    with pytest.raises(NoduleError, match="never replaced"):
        write_log_report(log, log)


def test_a_version_1_log_has_a_report(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "released/v1/project.zip") as project:
        old = project.extract(next(name for name in project.namelist() if name.endswith("line.sqlite")), tmp_path)
    write_log_report(old, tmp_path / "line.html")
    assert "kept no defects" in (tmp_path / "line.html").read_text("utf-8")


def test_evaluate_scores_plates_by_the_line_file(cli, tmp_path):
    long, short, on_rail = [10, 10, 30, 8], [10, 10, 8, 8], [10, 120, 30, 8]
    plates = [(long, long), (long, short), (short, long), (on_rail, on_rail), (short, short)]  # label, and prediction
    images = [{"id": n, "file_name": f"{n}.png", "width": 192, "height": 144} for n in range(len(plates))]
    for image in images:
        save(tmp_path / "data" / image["file_name"], marked(seed=image["id"]))
    labels, found = (
        [{"id": n + 1, "image_id": n, "category_id": 1, "bbox": boxes[side]} for n, boxes in enumerate(plates)]
        for side in (0, 1)
    )
    coco = {"images": images, "annotations": labels, "categories": [{"id": 1, "name": "pit"}]}
    (tmp_path / "data" / "labels.json").write_text(json.dumps(coco))
    (tmp_path / "found.json").write_text(json.dumps([row | {"score": 0.9} for row in found]))
    camera = "[[camera]]\nmm_per_pixel = 0.5\nignore = [[[0, 110], [192, 110], [192, 144], [0, 144]]]\n"
    setup = line_file(tmp_path, f"{camera}[[rule]]\ngrade = 'Poor'\nsize_mm = 5")
    arguments = "evaluate", tmp_path / "data", tmp_path / "found.json", "--conf", "0.5", "--line", setup
    scores = cli(*arguments, "--json").json["line"]
    names = "defective", "defective_passed", "good", "good_rejected", "grade_accuracy"
    assert [scores[name] for name in names] == [2, 1, 3, 1, 0.6]
    answer = cli(*arguments).stdout.split("\n\n")[1]
    assert "Bad plates passed: 1 of 2." in answer and "Good plates rejected: 1 of 3." in answer
    line_file(tmp_path, f"{camera}[[rule]]\ngrade = 'Poor'\ncount = 9")
    assert "these grades let every plate pass" in cli(*arguments).stdout
    evaluation = evaluate(tmp_path / "data", tmp_path / "found.json", conf=0.5)
    refused = {
        "[plate]\nid = '^P'": "has no plate id",
        "[plate]\nid = '^P'\nfaces = 2": "has no plate id",
        f"{camera}[[rule]]\ngrade = 'Poor'\nsize_mm = 500": "can never be broken",
    }
    for text, message in refused.items():
        with pytest.raises(NoduleError, match=message):
            graded_by_line(evaluation, line_file(tmp_path, text))


def test_evaluate_measures_outlines_as_the_line_does(tmp_path):
    """A thin diagonal is longer and smaller than its box. A label that is only a box is as long as its side."""
    sliver = [(10, 10), (14, 10), (50, 46), (50, 50)]
    data = dataset(plate("a.png", polygon(sliver)), plate("b.png", Box("pit", (10, 10, 50, 50))))
    evaluation = evaluate(data, predicted(data, [sliver], [sliver]), conf=0.5)
    for rule, expected in (("size_mm = 50", [1, 0, 1, 1]), ("area_percent = 5", [1, 1, 1, 0])):
        setup = line_file(tmp_path, f"{SCALED_RULE}{rule}")
        scores = line_summary(graded_by_line(evaluation, setup))
        assert [scores[name] for name in ("defective", "defective_passed", "good", "good_rejected")] == expected


def test_the_verdict_follows_the_line_s_rules_and_counts_a_plate_once(tmp_path):
    """Each defect is found, but measured too short. The last plate has only one of its faces."""
    long, short = [(10, 10), (50, 10), (50, 20)], [(10, 10), (40, 10), (40, 20)]
    names = [f"P{number}_{face}.png" for number in range(5) for face in ("back", "front")][:-1]
    data = dataset(*(plate(name, polygon(long)) for name in names))
    evaluation = evaluate(data, predicted(data, *[[short]] * len(names)), conf=0.5, grades=["0,0"])
    assert (evaluation.summary()["plates"]["defective_passed"], evaluation.summary()["fit"]) == (0, "not shown")
    setup = line_file(tmp_path, f"[plate]\nid = '^(P.)_'\nfaces = 2\n{SCALED_RULE}size_mm = 35")
    by_line = graded_by_line(evaluation, setup)
    assert by_line.summary()["fit"] == "no" and by_line.summary()["plates"]["grade_confusion"]["Poor"]["Good"] == 4
    answer = evaluation_answer(by_line)
    assert answer.headline == "Not fit for the line: too many bad plates pass."
    assert answer.lines[0].startswith("Bad plates passed: 4 of 4.") and "is missing: 1 plate." in answer.text()
