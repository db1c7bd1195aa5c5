import csv
import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image
from typer.testing import CliRunner

from nodule_data.cli.main import app
from nodule_data.converters.predictions.frame import write_predictions
from nodule_data.converters.write import write_dataset
from nodule_data.evaluation.evaluate import evaluate
from nodule_data.evaluation.report.pages import write_report
from nodule_data.evaluation.report.run_files import score_run
from nodule_data.evaluation.suspects.ranking import rank_suspects, save_suspects
from nodule_data.system.findings import NoduleError
from tests.evaluation.scenes import detector, draw, frame, plates, save_run

LABELS = ("<script>alert(1)</script>", "=1+1 $\\frac$ 铜")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scored")
    data = plates(12, folder, LABELS)
    draw(data)
    predictions = detector(data, 0, found=0.97)
    run = save_run(folder / "run", data, predictions)
    (run.folder / "card.json").write_text('{"classes": ["a"], "size": 100, "grades": {"good": 5, "neutral": 20}}')
    (run.folder / "history.csv").write_text("epoch,loss,map50\n1,2.0,\n2,1.0,0.5\n")
    save_suspects(run, rank_suspects(data, predictions))
    score_run(run)
    return run


def command(*args, code=0):
    result = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return json.loads(result.stdout) if "--json" in args else result.output


def test_metrics_json_is_what_evaluate_prints(run):
    metrics = json.loads((run.folder / "metrics.json").read_text("utf-8"))
    assert command("evaluate", run.folder, "--json") == metrics["test"]
    assert command("evaluate", run.folder, "--split", "val", "--json") == metrics["val"]
    assert {"map50", "map", "precision", "recall", "conf", "tp", "fp", "fn", "per_class"} <= set(metrics["test"])


def test_sizes_and_grades_follow_the_run_s_model(run):
    evaluation = evaluate(run.folder)
    assert [row["slice"] for row in evaluation.slices() if row["by"] == "size"] == ["under 8 px"]
    assert (evaluation.grades.good, evaluation.grades.neutral) == (5, 20)


def test_the_report_in_a_browser(run):
    from playwright.sync_api import sync_playwright

    browser = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("no Chromium on PATH")
    summary, fetched = evaluate(run).summary(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page()
        page.on("request", lambda request: fetched.append(request.url))
        page.goto((run.folder / "report.html").as_uri())
        text = page.inner_text("body")
        assert page.locator("script").count() == 0
        assert page.locator("figure").count() >= summary["fn"] > 0
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert [url for url in fetched if not url.startswith("data:")] == [(run.folder / "report.html").as_uri()]
    for expected in (
        *LABELS,
        f"Missed\n{summary['fn']}\n",
        f"{summary['map50']:.3f}",
        "Suspect labels",
        "mAP on val",
        "grey levels",
    ):
        assert expected in text


def test_a_report_without_images_or_predictions_says_so(tmp_path):
    write_report(evaluate(plates(4, tmp_path), frame()), tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text("utf-8")
    assert "Contrast is not measured" in text
    assert "No pictures" in text


def test_the_csv_has_every_box_and_no_formula(run, tmp_path):
    summary = command("evaluate", run.folder, "--csv", tmp_path / "boxes.csv", "--json")
    rows = list(csv.DictReader((tmp_path / "boxes.csv").read_text("utf-8-sig").splitlines()))
    assert [sum(row["outcome"] == outcome for row in rows) for outcome in ("fp", "fn")] == [
        summary["fp"],
        summary["fn"],
    ]
    assert {row["label"] for row in rows} == {LABELS[0], f"'{LABELS[1]}"}


def test_a_report_never_replaces_another_kind_of_file(run):
    assert "ends in .html" in command("evaluate", run.folder, "--report", run.predictions_file("test"), code=2)


def test_compare_command(run, tmp_path):
    other = save_run(tmp_path / "other", run.dataset, detector(run.dataset, 1, found=0.5))
    outputs = "--report", tmp_path / "c.html", "--csv", tmp_path / "c.csv"
    result = command("compare", run.folder, other.folder, *outputs, "--json")["runs"]["other"]
    assert result["differences"]["recall"]["verdict"] == "worse"
    assert f"lost {len(result['lost'])}." in (tmp_path / "c.html").read_text("utf-8")
    assert len((tmp_path / "c.csv").read_bytes().splitlines()) == 1 + len(result["lost"]) + len(result["found"])


def test_a_dataset_and_results_score_as_the_run_does_with_light_imports(run, tmp_path):
    write_dataset(run.dataset, tmp_path / "coco", "coco")
    write_predictions(run.predictions(), run.dataset, tmp_path / "results.json")
    arguments = [
        "-X",
        "importtime",
        "-m",
        "nodule_data",
        "evaluate",
        tmp_path / "coco",
        tmp_path / "results.json",
        "--json",
    ]
    result = subprocess.run([sys.executable, *arguments], capture_output=True, encoding="utf-8", check=True)
    ours, expected = json.loads(result.stdout), evaluate(run).summary()
    assert [ours[key] for key in ("map", "conf", "tp", "fn")] == [expected[key] for key in ("map", "conf", "tp", "fn")]
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "hotcoco" in imported
    assert not imported & {"torch", "fiftyone", "pandas", "matplotlib", "cv2", "scipy"}


def test_what_is_no_run_is_named(run, tmp_path):
    with pytest.raises(NoduleError, match="needs predictions"):
        evaluate(tmp_path)
    with pytest.raises(NoduleError, match="no such folder"):
        evaluate(tmp_path / "gone")
    with pytest.raises(NoduleError, match=r"no predictions for train\. Choose from: val, test"):
        evaluate(run, split="train")


def test_a_coco_file_needs_no_images_but_resized_ones_are_noticed(run, tmp_path):
    write_dataset(run.dataset, tmp_path / "coco", "coco")
    arguments = "evaluate", tmp_path / "coco" / "annotations" / "instances_test.json", run.predictions_file("test")
    Image.new("L", (200, 200)).save(tmp_path / "coco" / "images" / "test" / "001.png")
    with pytest.raises(NoduleError, match=r"declares 400x400, but .*001\.png is 200x200"):
        command(*arguments)
    assert command(*arguments, "--skip-bad", "--report", tmp_path / "r.html", "--json")["images"] == 5
    shutil.rmtree(tmp_path / "coco" / "images")
    assert command(*arguments, "--json")["map"] == evaluate(run).coco.ap()
