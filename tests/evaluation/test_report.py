import csv
import json
import re
import shutil
import subprocess
import sys

import pytest
from PIL import Image
from typer.testing import CliRunner

from nodule_data import compare
from nodule_data.cli.main import app
from nodule_data.converters.predictions.frame import write_predictions
from nodule_data.converters.write import write_dataset
from nodule_data.curation.audit.audit import audit
from nodule_data.evaluation.answer import evaluation_answer
from nodule_data.evaluation.evaluate import evaluate
from nodule_data.evaluation.report.comparison_page import write_comparison
from nodule_data.evaluation.report.evaluation_page import write_report
from nodule_data.evaluation.report.run_files import score_run
from nodule_data.evaluation.suspects.ranking import rank_suspects, save_suspects
from nodule_data.system.findings import NoduleError
from tests.evaluation.scenes import dataset, detector, draw, frame, grid, plates, sample, save_run

A4_WIDTH = 703  # CSS pixels between margins of 12 mm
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


def chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("no Chromium on PATH")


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

    summary, fetched = evaluate(run).summary(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium()).new_page()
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


def test_pages_fit_a_printed_page_and_open_with_the_answer_on_a_phone(tmp_path):
    from playwright.sync_api import sync_playwright

    labels = [f"surface_inclusion_near_the_rolling_edge_type_{number}" for number in range(13)]
    data = plates(12, tmp_path, (*labels, "WELDING MARK OF THE UPPER ROLL", "氧化铁皮压入"))
    draw(data)
    pair = [evaluate(data, detector(data, seed, strays=400), conf=0.01) for seed in (0, 1)]
    write_report(pair[0], tmp_path / "report.html")
    write_comparison(compare(pair), tmp_path / "compare.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium()).new_page()
        for name in ("compare.html", "report.html"):
            page.goto((tmp_path / name).as_uri())
            page.emulate_media(media="screen")
            page.set_viewport_size({"width": 360, "height": 640})
            answer = page.locator(".answer strong").bounding_box()
            assert answer["y"] + answer["height"] < 320
            assert page.evaluate("document.documentElement.scrollWidth") <= 360
            page.emulate_media(media="print")
            page.set_viewport_size({"width": A4_WIDTH, "height": 1000})
            edges = page.evaluate("[...document.querySelectorAll('table')].map(t => t.getBoundingClientRect().right)")
            assert 0 < max(edges) <= A4_WIDTH
        assert [text.strip() for text in page.locator(".legend li").all_inner_texts()] == list(data.classes)


def test_the_answer_is_in_plant_words_and_every_passed_plate_is_shown(tmp_path):
    data = dataset(*(sample(f"p{n}.png", grid(1), size=(40, 40), root=tmp_path, codec="PNG") for n in range(30)))
    draw(data)
    write_report(evaluate(data, frame(("p0.png", *grid(1)[0], 0.9)), conf=0.5), tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text("utf-8")
    assert "Not fit for the line: too many bad plates pass." in text
    assert "Bad plates passed: 29 of 30." in text and "Good plates rejected: not measured" in text
    assert all(f"0 counted\np{number}.png" in text for number in range(1, 30))


@pytest.mark.parametrize(("bad", "good", "fit"), [(92, 92, "yes"), (91, 92, "not shown"), (200, 0, "not shown")])
def test_a_faultless_model_is_fit_only_if_enough_plates_show_it(bad, good, fit):
    data = dataset(*(sample(str(number), grid(number < bad)) for number in range(bad + good)))
    evaluation = evaluate(data, frame(*[(str(number), *grid(1)[0], 0.9) for number in range(bad)]), conf=0.5)
    assert evaluation.summary()["fit"] == fit
    assert ("too few" in evaluation_answer(evaluation).headline) == (fit != "yes")


@pytest.mark.parametrize("blind", [100, 2])
def test_a_model_that_fails_bad_plates_by_false_alarms_is_not_called_fit(blind):
    data = dataset(*(sample(str(number), grid(number < 100)) for number in range(200)))
    evaluation = evaluate(data, frame(*[(str(n), *grid(2)[n < blind], 0.9) for n in range(100)]), conf=0.5)
    assert evaluation.summary()["fit"] == "not shown"
    assert "without finding their defects" in evaluation_answer(evaluation).headline


@pytest.mark.parametrize(
    ("splits", "option"), [(("all",), "--conf"), (("val",), "--conf"), (("val", "test"), "--split")]
)
def test_a_test_split_is_advised_only_where_there_is_one(splits, option):
    data = plates(8, splits=splits)
    evaluation = evaluate(data, detector(data, 0, found=1, jitter=0, strays=0), splits[0], grades="0,0")
    assert option in evaluation_answer(evaluation).command


@pytest.mark.parametrize(("labels", "boxes"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_every_page_reads_well_with_one_box_or_none(tmp_path, labels, boxes):
    data = dataset(sample("a.png", grid(labels), "all", (40, 40), tmp_path, codec="PNG"))
    draw(data)
    evaluation = evaluate(data, frame(*[("a.png", *box, 0.9) for box in grid(boxes)]))
    comparison = compare([evaluate(data, frame()), evaluation])
    write_report(evaluation, tmp_path / "report.html")
    write_comparison(comparison, tmp_path / "compare.html")
    audit(data, report=tmp_path / "audit.html")
    text = " ".join([comparison.text(), *(page.read_text("utf-8") for page in tmp_path.glob("*.html"))])
    wrong = r"\b1 (defects|images|boxes)|(on|for) all\b|Each range holds|intervals hold|train on it|\bnan\b"
    assert not re.findall(wrong, re.sub('"data:[^"]*"', "", text))


def test_the_next_command_exports_the_grades_that_were_found_fit(tmp_path):
    data = dataset(*(sample(f"{n}.png", grid(n % 2), "val" if n < 20 else "test") for n in range(220)))
    run = save_run(tmp_path / "my run", data, detector(data, 0, found=1, jitter=0, strays=0))
    (run.folder / "card.json").write_text('{"classes": ["pit"], "size": 100}')
    assert "let every plate pass" in evaluation_answer(evaluate(run)).headline
    command = evaluation_answer(evaluate(run, conf=0.01, grades="0,0")).command
    assert command == "nodule-data export 'my run' --out model.zip --grades 0,0"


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
    assert result["differences"]["recall"]["difference"] < -0.3
    assert not result["gate"]["passed"]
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
    assert "--skip-bad left out" in (tmp_path / "r.html").read_text("utf-8")
    shutil.rmtree(tmp_path / "coco" / "images")
    assert command(*arguments, "--json")["map"] == evaluate(run).coco.ap()
