"""Loading, reopening and reloading, on real FiftyOne and a real MongoDB."""

import json
import os
import subprocess
import sys

import pytest
from msgspec.structs import replace

from nodule_data.evaluation.evaluate import evaluate
from nodule_data.review_app.content import gather
from nodule_data.review_app.desk import Desk, Target
from nodule_data.review_app.review import review
from nodule_data.review_app.review_files import ReviewFiles
from nodule_data.review_app.store import Store
from nodule_data.review_app.verdicts import app_edits, selected_images
from nodule_data.system.findings import NoduleError
from nodule_data.workflows.apply import apply

# What FiftyOne itself makes of a review. It also evaluates the same boxes in its own way.
ASK_FIFTYONE = """
import json, sys
import fiftyone as fo
from nodule_data.review_app.adapter.patches import tiles
dataset = fo.load_dataset(sys.argv[1])
for sample in dataset:
    sample._doc.validate()
scored = dataset.load_evaluation_view("eval")
scored.evaluate_detections("predictions", gt_field="ground_truth", eval_key="own")
views = {name: dataset.load_saved_view(name) for name in dataset.list_saved_views()}
print(json.dumps({
    "views": {name: len(view) for name, view in views.items()},
    "tiles": [tiles(view) for view in (*views.values(), scored.to_evaluation_patches("eval"))],
    "patches": {key: scored.to_evaluation_patches(key).count_values("type") for key in ("eval", "other", "own")},
    "map": [dataset.load_evaluation_results(key).mAP() for key in ("eval", "other")],
    "beside": dataset.load_saved_view("Missed: wrong class").values("predictions.detections.label"),
    "both": dataset.load_saved_view("Found only by the first run").values("predictions.detections.eval"),
    "both_again": dataset.load_saved_view("Found only by the second run").values("other_predictions.detections.other"),
}))
"""


@pytest.fixture(scope="module")
def runs(made, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    plates = made.plates(folder / "plates")
    first = made.run(folder / "第一 run", plates)
    made.suspects(first)
    return first, made.run(folder / "second", plates, [*made.predictions[1:], ("nodule", 50, 10, 70, 30, 0.5)])


def tag(store, name, path, *tags):
    assert store.samples.update_one({"name": name}, {"$set": {path: tags}}).modified_count == 1


def test_two_runs_side_by_side_then_one_with_the_marks_kept(database, runs):
    first, second = runs
    result = review(first.folder, second.folder, app=False)
    summary = evaluate(first).summary()
    assert (result.tp, result.fp, result.fn) == (summary["tp"], summary["fp"], summary["fn"]) == (6, 9, 12)

    settings = {"FIFTYONE_DATABASE_URI": database.uri, "FIFTYONE_DATABASE_NAME": result.database_name}
    asked = subprocess.run(
        [sys.executable, "-c", ASK_FIFTYONE, result.dataset],
        env=os.environ | settings | {"FIFTYONE_DO_NOT_TRACK": "true"},
        stdout=subprocess.PIPE,
        check=True,
    )
    seen = json.loads(asked.stdout.splitlines()[-1])
    assert seen["views"] == result.views
    assert result.views["Missed: below threshold"] == result.views["Found only by the second run"] == 3
    assert result.views["Suggestions"] == 4
    assert seen["patches"] == {key: {"tp": 6, "fp": 9, "fn": 12} for key in ("eval", "other", "own")}
    assert seen["map"] == pytest.approx([summary["map"], evaluate(second).summary()["map"]])
    assert seen["beside"] == [["nodule"]] * 3
    assert seen["both"] == seen["both_again"] == [["tp"]] * 3

    store = Store.find(database, result.dataset, ReviewFiles.of(first))
    desk = Desk(store)  # every tile of every view leads to its own image, where a label can be drawn
    assert list(map(len, seen["tiles"])) == [*seen["views"].values(), 27]
    for _, image, box in (tile for view in seen["tiles"] for tile in view):
        assert box in (None, *(shown["id"] for shown in desk.picture(Target(image, box))["boxes"]))
    for _, image, _ in (view[0] for view in seen["tiles"]):
        assert desk.draw(Target(image, None), "pit", (130, 40, 140, 50))["waiting"] == 1
        desk.undo()
    assert apply(first, dry_run=True).changes == ()

    tag(store, "plate_4.png", "ground_truth.detections.1.tags", "delete")
    tag(store, "plate_5.png", "predictions.detections.1.tags", "accept")
    tag(store, "plate_1.png", "tags", "hard", "$where")
    edits = app_edits(first)
    assert {image.sent.name: (len(image.boxes), image.hard) for image in edits.images} == {
        "plate_0.png": (6, False),
        "plate_1.png": (6, True),
        "plate_4.png": (5, False),
        "plate_5.png": (7, False),
    }

    on_val = review(first, split="val", app=False)
    assert (on_val.reused, on_val.fn, "Found only by the first run" in on_val.views) == (False, 4, False)
    assert store.samples.count_documents({"ground_truth.detections.eval": "fn"}) == 1
    assert app_edits(first.folder) == edits
    assert selected_images(first, tag="$where") == ["plate_1.png"]
    assert selected_images(first, view="false-negatives") == ["plate_3.png"]
    with pytest.raises(NoduleError, match=r"Tags in use: \$where, accept, delete, hard"):
        selected_images(first, tag="later")


def test_a_dataset_with_no_predictions_shows_its_findings_and_keeps_tags(database, made, tmp_path):
    plates = made.plates(tmp_path / "plates")
    with pytest.raises(NoduleError, match="has not been opened in the App"):
        app_edits(plates)
    annotation = json.loads((plates / "plate_2.json").read_text())
    annotation["shapes"].append({"label": "pit", "points": [[150, 5], [170, 15]], "shape_type": "rectangle"})
    (plates / "plate_2.json").write_text(json.dumps(annotation))
    result = review(plates, app=False)
    assert (result.images, result.boxes, result.fn, list(result.views)) == (7, 43, None, ["Audit findings"])
    store = Store.find(database, result.dataset, ReviewFiles.of(plates))
    assert "clipped" in " ".join(store.samples.find_one({"name": "plate_2.png"})["findings"])

    tag(store, "plate_2.png", "tags", "hard")
    assert not (plates / ".nodule-data").exists()  # looking writes nothing
    assert review(plates, app=False).reused
    edits = app_edits(plates)
    assert [image.hard for image in edits.images] == [True]
    store.samples.update_many({}, {"$set": {"ground_truth": None}})
    assert app_edits(plates) == edits

    assert not review(plates, app=False, reset=True).reused
    assert app_edits(plates).images == ()
    assert app_edits(plates).batch != edits.batch


def test_a_second_run_is_scored_on_the_first_ones_labels_and_images(made, runs, tmp_path):
    first, second = runs
    fixed = made.run(tmp_path / "fixed", first.dataset.sources[0])
    fixed.save_dataset(
        replace(fixed.dataset, samples=tuple(replace(s, boxes=s.boxes[:-1]) for s in fixed.dataset.samples))
    )
    content = gather(fixed.folder, None, second, False, None, split=None)
    assert [int(evaluation.images["truths"].sum()) for evaluation in content.evaluations] == [15, 15]

    moved = (replace(s, split="train") if s.name == "plate_6.png" else s for s in first.dataset.samples)
    fixed.save_dataset(replace(fixed.dataset, samples=tuple(moved)))
    with pytest.raises(NoduleError, match=r"other images .* plate_6\.png"):
        gather(fixed.folder, None, second, False, None, split=None)
