"""The real App in Chromium: its counts, its verdicts, and their way into the source files."""

import os
import re
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from nodule_data.evaluation.evaluate import evaluate
from nodule_data.workflows.apply import apply

expect.set_options(timeout=120_000)

# The stage is at (0, 0). Find and measure the box in one step: a repaint replaces it, and the old one has no size.
_FIRST_LABEL = """() => {
    const { x, y, width } = document.querySelector("#nd-stage .is_label.found .line").getBBox();
    return { x, y, width };
}"""
CONF = 0.4
SPECKS = [("nodule", 8 * n, 40, 8 * n + 6, 46, 0.6) for n in range(15)]  # enough false alarms for 50 verdicts


@pytest.fixture(scope="module")
def run(made, tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    run = made.run(folder / "run", made.plates(folder / "plates"), made.predictions + SPECKS)
    made.suspects(run)
    return run


@pytest.fixture(scope="module")
def page(database, serving, browser, run):
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen", "HOME": str(run.folder.parent)}
    with serving(run.folder, "--port", 0, "--conf", CONF, cwd=run.folder.parent, env=environment) as process:
        page = browser.new_page(viewport={"width": 1800, "height": 900})
        page.set_default_timeout(120_000)
        outside = []
        own = urlsplit(process.result["url"]).netloc
        # A request that the App's own policy stops never reaches the browser's resolver.
        page.on("requestfailed", lambda r: "NAME_NOT_RESOLVED" in r.failure and outside.append(r.url))
        page.goto(f"http://{own}")
        yield page
        page.close()
    assert process.returncode == 0 and outside == []


def part(page, name):
    return page.locator(f'[data-cy="{name}"]')


def pick_view(page, name, count):
    """Much cheaper than loading the page again."""
    menu = part(page, "saved-views-selection")
    if name not in menu.inner_text():
        menu.click()
        page.get_by_role("option").filter(has_text=name).click()
    expect(part(page, "entry-counts")).to_have_text(count)


def close_screen(page):
    page.keyboard.press("Escape")
    expect(page.locator("#nd-screen")).to_be_hidden()


def give_class(page, name):
    press(page, "rename")
    field = page.get_by_label("Class", exact=True)
    field.fill(name)  # which waits for the dialog
    field.press("Enter")


def patch(page, caption):
    return part(page, "looker").filter(has_text=caption).first


def select(page, caption):
    patch(page, caption).click(position={"x": 18, "y": 18})
    expect(part(page, "action-manage-selected")).to_have_text("1")


def press(page, button):
    page.locator(f'[data-command="{button}"]').click()


def expect_counts(page, left, seen, pending, applied):
    counts = page.locator("#nd-counts span")
    expect(counts).to_have_text([f"{left} left", f"{seen} no change", f"{pending} to apply", f"{applied} applied"])


def expect_message(page, text):
    expect(page.locator("#nd-message")).to_contain_text(text)


def annotate(page, caption):
    """Open a tile as FiftyOne does, and choose Annotate."""
    patch(page, caption).click(position={"x": 60, "y": 60})
    part(page, "annotate").click()
    expect(page.locator("#nd-screen")).to_be_visible()
    expect(part(page, "annotate")).to_be_hidden()


def mouse(page, start, end=None):
    """Click or drag on the whole image, in its pixels. The first label, at (10, 10, 30, 30), gives the scale."""
    box = page.evaluate(_FIRST_LABEL)
    scale = box["width"] / 20
    points = [(box["x"] + (x - 10) * scale, box["y"] + (y - 10) * scale) for x, y in (start, end or start)]
    page.mouse.move(*points[0])
    page.mouse.down()
    page.mouse.move(*points[1], steps=2)
    page.mouse.up()


def shapes(made, run, number):
    found = made.shapes(run.folder.parent / "plates", number)
    return [(label, tuple(map(round, corners))) for label, corners in found]


def test_the_app_opens_on_as_many_false_negatives_as_evaluate_counts(page, run):
    summary = evaluate(run, conf=CONF).summary()
    expect(part(page, "saved-views-selection")).to_contain_text("False negatives")
    expect(part(page, "entry-counts")).to_have_text(f"{summary['fn']} patches")
    expect_counts(page, summary["fn"], 0, 0, 0)
    expect(page.locator("#nd-legend")).to_contain_text("Threshold 0.40")
    expect(page.get_by_text("Accelerate your workflow")).to_be_hidden()
    pick_view(page, "False positives", f"{summary['fp']} patches")
    expect_counts(page, summary["fp"], 0, 0, 0)


def test_fifty_errors_take_fifty_keys_and_each_can_be_undone(page, run):
    pick_view(page, "False positives", "54 patches")
    expect_counts(page, 54, 0, 0, 0)
    press(page, "open")
    page.keyboard.type("aaa" + "x" * 47)  # as fast as keys can come
    expect_counts(page, 4, 47, 3, 0)
    expect(page.locator("#nd-facts")).to_contain_text("51 of 54")
    assert apply(run.folder, dry_run=True).added == 3
    page.keyboard.type("u" * 50)
    expect_counts(page, 54, 0, 0, 0)
    expect(page.locator("#nd-facts")).to_contain_text("1 of 54")
    assert apply(run.folder, dry_run=True).changes == ()
    page.keyboard.press("h")
    expect_message(page, "never enter training")
    close_screen(page)


@pytest.mark.parametrize(
    ("view", "count", "caption", "step"),
    [("False alarm: background", "48 patches", "No label here", 0), ("Worst images", "3 samples", "No label here", 1)],
)
def test_boxes_that_are_drawn_moved_and_deleted_reach_the_source(page, run, made, view, count, caption, step):
    pick_view(page, view, count)
    annotate(page, caption)
    number = int(re.search(r"plate_(\d)", page.locator("#nd-facts").inner_text())[1])
    expected = shapes(made, run, number)
    if "patches" in count:
        page.keyboard.press("w")
    page.wait_for_function("document.querySelector('#nd-stage .is_label.found .line').getBBox().x > 0")
    left = 118 + 20 * step
    labels = page.locator("#nd-stage .is_label")
    shown = labels.count()
    mouse(page, (left, 52), (left + 14, 70))
    expect_message(page, "Drew a 'nodule' label")
    assert labels.count() == shown + 1
    expected.append(("nodule", (left, 52, left + 14, 70)))

    label, (x0, y0, x1, y1) = expected[1]
    mouse(page, (x0 + 10, y0 + 10))
    expect(page.locator("#nd-facts h2")).to_have_text("Not seen")
    mouse(page, (x0 + 10, y0 + 10), (x0 + 13, y0 + 12))
    expect_message(page, "Moved")
    expected[1] = (label, (x0 + 3, y0 + 2, x1 + 3, y1 + 2))

    _, (x0, y0, _, _) = expected.pop(2)
    for _ in range(2):  # a second click passes from a prediction to the label under it
        before = page.locator("#nd-stage .selected").get_attribute("data-box")
        mouse(page, (x0 + 3, y0 + 2))
        expect(page.locator("#nd-stage .selected")).not_to_have_attribute("data-box", before)
        if page.locator("#nd-stage .selected.is_label").count():
            break
    page.keyboard.press("d")
    expect_message(page, "Deleted")
    close_screen(page)

    result = apply(run.folder)
    assert (result.added, result.moved, result.deleted) == (1, 1, 1)
    assert shapes(made, run, number) == expected


def test_verdicts_in_the_grid_reach_the_source_and_show_as_applied(page, run, made):
    pick_view(page, "Suggestions", "4 patches")
    select(page, "Label missing?")
    press(page, "accept")
    expect(part(page, "fo-grid")).to_contain_text("accept")

    select(page, "Wrong class")
    give_class(page, "")
    expect_message(page, "A class needs a name")
    give_class(page, "<b>crack")
    expect(part(page, "fo-grid")).to_contain_text("class:<b>crack")

    # A plain tag, given as the menu offers it first: on the patch.
    select(page, "Box is off")
    part(page, "action-tag-sample-labels").click()
    part(page, "sample-tag-input").fill("accept")
    part(page, "sample-tag-input").press("Enter")
    page.get_by_text("Apply", exact=True).click()
    expect_counts(page, 1, 0, 3, 0)

    apply(run.folder)
    labels = made.labels
    moved, renamed, added = ("nodule", (19, 64, 39, 84)), ("<b>crack", labels[4][1]), ("nodule", (130, 10, 150, 30))
    assert shapes(made, run, 0) == [*labels[:3], moved, renamed, labels[5], added]
    page.evaluate("dispatchEvent(new Event('focus'))")  # back from the terminal
    expect_counts(page, 1, 0, 0, 3)
    expect(part(page, "fo-grid")).to_contain_text("applied")

    select(page, "Label missing?")
    press(page, "clear")
    expect_counts(page, 2, 0, 1, 2)  # taking it back is a change to apply


def test_a_selection_opens_in_labelme(page, run):
    pick_view(page, "Suggestions", "4 patches")
    select(page, "No defect?")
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
    pick_view(page, "Worst images", "3 samples")
    part(page, "new-panel-btn").click()
    page.get_by_text("Model Evaluation").click()
    page.get_by_text("eval", exact=True).click()
    for row, count in (("True Positives", 6), ("False Positives", 54), ("False Negatives", 12)):
        expect(page.get_by_role("row").filter(has_text=row)).to_have_text(re.compile(rf"{row}\s*{count}$"))
