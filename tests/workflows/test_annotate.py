"""Suggestions, and the commands as a user meets them."""

import json

import pandas as pd
import pytest

from nodule_data import NoduleError, annotate, apply, read_dataset
from nodule_data.annotation.suggestions import from_predictions
from tests.annotation.reviewer import PLATES, fix_plates, labels, move, rectangle, snapshot, suspect_run

UNCHANGED = {name: sorted(boxes) for name, boxes in PLATES.items()}
ACCEPTED = {
    "a": [("dent", (50, 20, 70, 40)), ("dent", (92, 48, 136, 82))],
    "b": sorted([*PLATES["b"], ("pit", (100, 40, 120, 60))]),
    "c": [],
}


@pytest.fixture
def run(tmp_path, source):
    return suspect_run(tmp_path / "run", source)


def suggestions(shapes):
    return [shape for shape in shapes if shape["label"].startswith("? ")]


def test_the_worst_image_comes_first_with_marked_suggestions(run, send):
    folder = send(run)
    assert folder.sending.files == {"1_a.json": "a.png", "2_b.json": "b.png"}
    with folder.shapes("a") as shapes:
        assert [shape["label"] for shape in shapes[3:]] == ["? delete pit", "? rename to dent", "? move dent"]
    assert send(run, kinds=["missing", "spurious"]).sending.suggestions == 2
    assert send(run, limit=1).sending.images == 1
    assert send(run, suspicion=0.1).sending.suggestions == 5
    assert list(send(run, images=["c", "a.png"]).sending.files.values()) == ["c.png", "a.png"]


def test_a_suggestion_that_nobody_accepted_never_becomes_a_label(source, run, send):
    folder, before = send(run), snapshot(source)
    with folder.shapes("b") as shapes:
        move(shapes[2], (101, 40, 120, 60))
        shapes += [shapes[2], rectangle("? pit", (1, 1, 9, 9))]
    with folder.shapes("a") as shapes:  # saved by a tool that drops unknown keys
        shapes[:] = [rectangle(shape["label"], sum(shape["points"], [])) for shape in shapes]  # noqa: RUF017
    result = apply(folder)
    assert snapshot(source) == before
    assert [finding.code for finding in result.findings].count("moved-not-accepted") >= 3
    with pytest.raises(NoduleError, match="apply"):
        read_dataset(folder.path)


@pytest.mark.parametrize("by", ["flag", "image"])
def test_accepted_suggestions_of_each_kind(source, run, send, by):
    folder = send(run)
    for stem in "ab":
        with folder.page(stem) as page:
            page["flags"]["accept all suggestions"] = by == "image"
            for shape in suggestions(page["shapes"]):
                shape["flags"]["accept"] = by == "flag"
    apply(folder)
    assert labels(source) == ACCEPTED
    assert b"?" not in (source / "b.json").read_bytes() and b"ccept" not in (source / "b.json").read_bytes()
    with pytest.raises(NoduleError, match="nothing to send"):
        send(run)


def test_giving_a_suggestion_a_class_accepts_it(source, run, send):
    folder = send(run)
    with folder.shapes("b") as shapes:
        shapes[2] |= rectangle("dent", (100, 40, 125, 60))
    apply(folder)
    assert labels(source) == UNCHANGED | {"b": sorted([*PLATES["b"], ("dent", (100, 40, 125, 60))])}
    again = send(run, images=["b"])
    assert (again.sending.boxes, again.sending.suggestions) == (3, 0)


def test_a_suggestion_copied_elsewhere_leaves_the_doubted_label_alone(source, run, send):
    folder = send(run)
    with folder.shapes("a") as shapes:
        shapes.append(shapes[5] | rectangle("dent", (160, 10, 190, 30)))
        shapes.append(shapes[3] | rectangle("? delete pit", (160, 60, 190, 90), flags={"accept": True}))
    apply(folder)
    assert labels(source)["a"] == sorted([*PLATES["a"], ("dent", (160, 10, 190, 30))])


def test_unsure_images_are_the_most_informative():
    rows = [("sure", 0.99)] * 5 + [("unsure", 0.35), ("unsure", 0.25)] + [("hazy", 0.01)] * 200
    frame = pd.DataFrame(rows, columns=["image", "score"]).assign(label="pit", x0=0, y0=0, x1=9, y1=9)
    proposals = from_predictions(frame, {"pit": 0.3})
    assert proposals.urgency["unsure"] > proposals.urgency["sure"] > proposals.urgency.get("hazy", 0)
    assert {name: len(found) for name, found in proposals.suggestions.items()} == {"sure": 5, "unsure": 1}


def test_overwrite_does_not_cost_unapplied_fixes(source, send):
    folder = send(source)
    fix_plates(folder)
    with pytest.raises(NoduleError, match="not applied"):
        annotate(source, folder.path, app=False, overwrite=True)
    apply(folder)
    assert annotate(source, folder.path, app=False, overwrite=True).boxes == 5


def test_apply_shows_the_change_and_asks(cli, source, send):
    folder, before = send(source), snapshot(source)
    expected = fix_plates(folder)
    assert "--yes" in cli("apply", folder, code=1, input="").stderr
    declined = cli("apply", folder, "--json", input="n\n")
    assert "a.png: moved 'pit' at (50, 20, 70, 40) to 'pit' at (52, 20, 75, 44)" in declined.stderr
    assert not declined.json["applied"] and snapshot(source) == before
    assert "Applied to 2 files" in cli("apply", folder, input="y\n").stdout
    assert labels(source) == expected
    assert cli("apply", folder, "--undo", "--json").json["undone"] and snapshot(source) == before


def test_annotate_names_what_it_cannot_find(cli, tmp_path, source):
    assert (
        "no image has that name"
        in cli("annotate", source, "--out", tmp_path / "x", "--image", "z", "--no-app", code=1).stderr
    )
    result = cli("annotate", source, "--out", source / "fixes", "--no-app", "--json").json
    assert (result["images"], result["boxes"]) == (3, 5)
    assert json.loads((source / "fixes" / "a.json").read_text())["imagePath"] == "a.png"
    assert labels(source) == UNCHANGED
