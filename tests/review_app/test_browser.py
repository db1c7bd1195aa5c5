"""The real App in Chromium: its counts, its verdicts, and their way into the source files."""

import json
import os
import re
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from nodule_data.evaluation.evaluate import evaluate
from nodule_data.review_app.verdicts import app_edits
from nodule_data.workflows.apply import apply

expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def run(made, tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    run = made.run(folder / "run", made.plates(folder / "plates"))
    made.suspects(run)
    return run


@pytest.fixture(scope="module")
def page(database, serving, browser, run):
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen", "HOME": str(run.folder.parent)}
    with serving(run.folder, "--port", 0, cwd=run.folder.parent, env=environment) as process:
        page = browser.new_page(viewport={"width": 1800, "height": 900})
        page.set_default_timeout(120_000)
        outside = []
        own = urlsplit(process.result["url"]).netloc
        # A request that the App's own policy stops never reaches the browser's resolver.
        page.on("requestfailed", lambda r: "NAME_NOT_RESOLVED" in r.failure and outside.append(r.url))
        page.goto(f"http://{own}")
        page.get_by_text("Dismiss").click()
        yield page
        page.close()
    assert process.returncode == 0 and outside == []


def part(page, name):
    return page.locator(f'[data-cy="{name}"]')


def pick_view(page, name, count):
    part(page, "saved-views-selection").click()
    page.get_by_role("option").filter(has_text=name).click()
    expect(part(page, "entry-counts")).to_have_text(count)


def open_view(page, slug):
    address = page.url.partition("?")[0]
    page.goto("about:blank")  # so that the old page no longer tells the server which image it has open
    page.goto(f"{address}?view={slug}")


def patch(page, caption):
    return part(page, "looker").filter(has_text=caption).first


def select(page, caption):
    patch(page, caption).click(position={"x": 18, "y": 18})
    expect(part(page, "action-manage-selected")).to_have_text("1")


def press(page, button):
    page.locator(f'[data-item-id="@nodule-data/verdicts/{button}"]').click()


def shapes(run, name):
    annotation = json.loads((run.folder.parent / "plates" / name).read_text())
    return [(shape["label"], tuple(n for point in shape["points"] for n in point)) for shape in annotation["shapes"]]


def test_the_app_opens_on_as_many_false_negatives_as_evaluate_counts(page, run):
    summary = evaluate(run).summary()
    expect(part(page, "saved-views-selection")).to_contain_text("False negatives")
    expect(part(page, "entry-counts")).to_have_text(f"{summary['fn']} patches")
    pick_view(page, "False positives", f"{summary['fp']} patches")
    pick_view(page, "False negatives", f"{summary['fn']} patches")


def test_verdicts_and_edits_reach_the_source_files(page, run, made):
    pick_view(page, "Suggestions", "4 patches")
    select(page, "missing")
    press(page, "accept")
    expect(part(page, "fo-grid")).to_contain_text("accept")

    select(page, "wrong_class")
    press(page, "rename")
    page.get_by_role("dialog").get_by_role("combobox").fill("crack")
    page.get_by_role("button", name="Execute").click()
    expect(part(page, "fo-grid")).to_contain_text("class:crack")

    # A plain tag, given as the menu offers it first: on the patch.
    pick_view(page, "False negatives", "12 patches")
    select(page, "never_seen")
    part(page, "action-tag-sample-labels").click()
    part(page, "sample-tag-input").fill("delete")
    part(page, "sample-tag-input").press("Enter")
    with page.expect_response("**/tag") as tagged:
        page.get_by_text("Apply", exact=True).click()
    assert tagged.value.ok
    expect(part(page, "fo-grid")).to_contain_text("delete")

    patch(page, "badly_placed").click(position={"x": 60, "y": 60})
    part(page, "annotate").click()
    with page.expect_response(lambda response: response.request.method == "PATCH" and response.ok):
        part(page, "root_position_x_container").locator("input").fill("0.1")

    assert len(app_edits(run).images) == 2
    apply(run.folder)
    labels = made.labels
    renamed, added, moved = ("crack", labels[4][1]), ("nodule", (130, 10, 150, 30)), ("nodule", (16, 60, 36, 80))
    assert shapes(run, "plate_0.json") == [*labels[:4], renamed, labels[5], added]
    assert shapes(run, "plate_4.json") == [labels[0], labels[2], moved, *labels[4:]]


def test_a_selection_opens_in_labelme(page, run):
    open_view(page, "suggestions")
    select(page, "spurious")
    folder = run.folder.parent / "labelme-1"
    try:
        press(page, "labelme")
        expect(page.get_by_text("Opened in Labelme")).to_be_visible()
    finally:
        windows = [p for p in psutil.Process().children(recursive=True) if str(folder) in " ".join(p.cmdline())]
        for window in windows:
            window.kill()
    assert windows and len(list(folder.rglob("*plate*.json"))) == len(list(folder.rglob("*plate_0.json"))) == 1


def test_the_model_evaluation_panel_shows_our_counts(page, run):
    open_view(page, "worst-images")
    part(page, "new-panel-btn").click()
    page.get_by_text("Model Evaluation").click()
    page.get_by_text("eval", exact=True).click()
    for row, count in (("True Positives", 6), ("False Positives", 9), ("False Negatives", 12)):
        expect(page.get_by_role("row").filter(has_text=row)).to_have_text(re.compile(rf"{row}\s*{count}$"))
