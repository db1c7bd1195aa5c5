import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from pycocotools import mask as oracle_masks

from nodule_data.converters.predictions.frame import predictions_frame, read_predictions, write_predictions
from nodule_data.dataset.geometry import bounds
from nodule_data.dataset.masks import mask_shape
from nodule_data.dataset.model import Box, Shape
from nodule_data.dataset.outlines import outline_area
from nodule_data.evaluation import metrics
from nodule_data.evaluation.compare import compare_evaluations
from nodule_data.evaluation.evaluate import evaluate
from nodule_data.evaluation.outlines import quick_mask_ap
from nodule_data.evaluation.report.evaluation_page import write_report
from nodule_data.evaluation.report.galleries import mark_of
from nodule_data.evaluation.report.thumbnails import TRUTH, thumbnails
from nodule_data.evaluation.summary import describe
from nodule_data.inference.boxes import Detections
from nodule_data.system.findings import NoduleError
from tests.evaluation.oracle import pycocotools_masks
from tests.evaluation.scenes import dataset, draw, sample

WIDTH, HEIGHT = 120, 90

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def polygon(points, label="pit", **fields):
    points = tuple((float(x), float(y)) for x, y in points)
    return Box(label, bounds(points), shapes=(Shape("polygon", points),), **fields)


def plate(name, *boxes):
    boxes = tuple(replace(box, id=id) for id, box in enumerate(boxes))
    return replace(sample(name, size=(WIDTH, HEIGHT)), boxes=boxes)


def step(x, y, width=20):
    """A 20 x 20 square less a quarter: 300 pixels."""
    return [(x, y), (x + width, y), (x + width, y + 10), (x + 10, y + 10), (x + 10, y + 20), (x, y + 20)]


def predicted(data, *per_image):
    """Each image's list of polygons, as a model gives them."""
    found = []
    for polygons in per_image:
        xyxy = np.array([bounds(points) for points in polygons], np.float32).reshape(-1, 4)
        outlines = tuple((np.array(points, np.float32),) for points in polygons)
        found.append(Detections(xyxy, np.full(len(xyxy), 0.9), np.zeros(len(xyxy), int), outlines))
    return predictions_frame([s.name for s in data.samples], data.classes, found)


def rle_of(rings):
    rle = oracle_masks.merge(oracle_masks.frPyObjects([ring.ravel().tolist() for ring in rings], HEIGHT, WIDTH))
    return rle | {"counts": rle["counts"].decode()}


def blob(rng, centre, radius):
    """It may cross the image's edge, and a spike may give it a box that is mostly empty."""
    angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(5, 12)))
    radii = radius * rng.uniform(0.7, 1, len(angles))
    return (centre + np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None]).round(1)


def awkward_scene(seed):
    """Polygons, masks, parts, crowds and plain boxes, with few distinct scores. Also as COCO's labels and results."""
    rng, samples, annotations, results = np.random.default_rng(seed), [], [], []
    for image, count in enumerate((0, 1, 4, 14), 1):
        boxes = []
        for centre in rng.uniform(5, (WIDTH - 5, HEIGHT - 5), (count, 2)):
            label = rng.integers(1, 3).item()
            kind = rng.choice(["polygon"] * 3 + ["mask", "box", "crowd"]) if boxes else "polygon"
            rings = [blob(rng, centre + 9 * part, rng.uniform(6, 20)) for part in range(rng.choice([1, 1, 2]))]
            x0, y0, x1, y1 = xyxy = bounds(np.concatenate(rings).tolist())
            shapes = tuple(Shape("polygon", tuple(map(tuple, ring.tolist()))) for ring in rings)
            drawn = [ring.ravel().tolist() for ring in rings]
            if kind == "mask" and (mask := mask_shape(oracle_masks.decode(rle_of(rings)))):
                shapes = (mask,)
            elif kind == "box":
                shapes, drawn = (), [[x0, y0, x1, y0, x1, y1, x0, y1]]
            boxes.append(Box("ab"[label - 1], xyxy, shapes=shapes, crowd=kind == "crowd"))
            record = {"image_id": image, "category_id": label, "iscrowd": int(kind in ("box", "crowd")), "area": 1}
            annotations.append(record | {"id": len(annotations) + 1, "segmentation": drawn})
            for _ in range(rng.choice([1, 1, 2]) if kind == "polygon" else rng.integers(2)):
                guess = [(ring + rng.normal(0, 1, ring.shape)).round(1) for ring in rings]
                if rng.random() < 0.3:  # a far speck, so that the masks fit and the boxes do not
                    guess.append(blob(rng, rng.uniform(0, HEIGHT, 2), 2))
                x0, y0, x1, y1 = bounds(np.concatenate(guess).tolist())
                segmentation = rle_of(guess) if rng.random() < 0.5 else [ring.ravel().tolist() for ring in guess]
                row = {"image_id": image, "category_id": label if rng.random() < 0.9 else 3 - label}
                row |= {"bbox": [x0, y0, x1 - x0, y1 - y0], "score": rng.integers(1, 6).item() / 5}
                results.append(row | {"segmentation": segmentation})
        samples.append(replace(plate(f"{image}.png", *boxes), coco_id=image))
    images = [{"id": s.coco_id, "width": WIDTH, "height": HEIGHT} for s in samples]
    labels = {"info": {}, "images": images, "categories": [{"id": 1}, {"id": 2}], "annotations": annotations}
    named = [row | {"category_name": "ab"[row["category_id"] - 1]} for row in results]
    return dataset(*samples, classes="ab"), labels, named


def saved(folder, rows):
    (folder / "results.json").write_text(json.dumps(rows))
    return folder / "results.json"


@settings(max_examples=40)
@given(st.integers(0, 10**6))
def test_mask_ap_equals_pycocotools(tmp_path_factory, seed):
    data, labels, results = awkward_scene(seed)
    file = saved(tmp_path_factory.mktemp("results"), results)
    evaluation = evaluate(data, file)
    summary, precision = evaluation.summary(), pycocotools_masks(labels, results)
    pairs = [(summary["mask_map"], precision), (summary["mask_map50"], precision[0])]
    for label, row in enumerate(summary["per_class"].values()):
        pairs += [(row["mask_ap"], precision[..., label]), (row["mask_ap50"], precision[0, :, label])]
    for ours, table in pairs:
        assert ours == (pytest.approx(table[table > -1].mean(), abs=1e-9) if (table > -1).any() else None)
    quick = quick_mask_ap(data, read_predictions(file, data))
    assert quick == pytest.approx((summary["mask_map50"], summary["mask_map"]))
    masks = evaluation.outlines.masks
    assert (masks.sweep == metrics.match(masks.truth, masks.predicted, 2, metrics.IOUS.tolist())).all()


def test_taking_a_crowded_image_in_parts_changes_nothing(tmp_path, monkeypatch):
    data, _, results = awkward_scene(3)
    whole = evaluate(data, saved(tmp_path, results)).summary()["mask_map"]
    monkeypatch.setattr(metrics, "MAX_CELLS", 0)
    monkeypatch.setattr("nodule_data.evaluation.overlap._STRIP", 2)
    assert evaluate(data, tmp_path / "results.json").summary()["mask_map"] == pytest.approx(whole, abs=1e-12)


def test_an_outline_that_its_box_cuts_short_shows_in_the_length():
    def scratch(length):
        return [(0, 0), (0.8 * length, 0.6 * length), (0.8 * length - 5, 0.6 * length)]

    data = dataset(*(plate(f"{name}.png", Box("pit", (90, 70, 99, 79)), polygon(scratch(100))) for name in "abc"))
    evaluation = evaluate(data, predicted(data, [scratch(75)], [scratch(80)], [scratch(110)]), conf=0.5)
    assert evaluation.outlines.length_errors == pytest.approx([-0.25, -0.2, 0.1])
    assert evaluation.summary()["outlines"]["length_bias"] == pytest.approx(-0.2)
    assert "error in length is -20.0%" in describe(evaluation)


def test_areas_and_covered_shares():
    data = dataset(plate("a.png", polygon(step(0, 0)), polygon(step(50, 50))), plate("b.png", polygon(step(0, 0))))
    frame = predicted(data, [step(0, 0, 23), step(50, 50, 26), step(50, 50)], [step(0, 0, 17), step(80, 0)])
    summary = (evaluation := evaluate(data, frame, conf=0.5)).summary()
    assert evaluation.outlines.area_errors == pytest.approx([0.1, 0.2, -0.1])
    assert summary["area_error"] == pytest.approx(0.1)
    # The second outline on one defect covers nothing more. The false alarm does.
    assert summary["covered_share_error"] == pytest.approx((90 + 270) / 2 / (WIDTH * HEIGHT))
    assert summary["outlines"]["covered_share"] == pytest.approx(450 / (WIDTH * HEIGHT))
    assert "mask mAP@0.5 " in describe(evaluation) and "10.0%" in describe(evaluation)


@pytest.mark.parametrize("plain", [Box("pit", (50, 50, 70, 70)), polygon([(50, 50), (70, 50), (70, 70), (50, 70)])])
def test_a_label_that_is_only_a_box_is_not_scored_as_an_outline(plain):
    data = dataset(plate("a.png", polygon(step(0, 0))), plate("b.png", plain))
    summary = evaluate(data, predicted(data, [step(0, 0)], [step(50, 50)]), conf=0.5).summary()
    assert [summary[key] for key in ("mask_map", "area_error", "covered_share_error")] == pytest.approx([1, 0, 0])
    assert [summary["outlines"][key] for key in ("labels", "box_only_labels", "found", "plates")] == [1, 1, 1, 1]
    assert "only a box was drawn: 1 label" in " ".join(summary["notes"])

    data = dataset(plate("b.png", plain))
    summary = evaluate(data, predicted(data, [step(50, 50)]), conf=0.5).summary()
    assert (summary["map50"], summary["mask_map50"], summary["outlines"]) == (pytest.approx(1), None, None)
    assert "no label that is scored has one" in " ".join(summary["notes"])


def test_boxes_alone_get_no_mask_figures_and_an_outline_that_finds_nothing_no_area_error():
    data = dataset(plate("a.png", polygon(step(0, 0))))
    summary = evaluate(data, predicted(data, [step(0, 0)]).drop(columns="segmentation")).summary()
    assert summary["mask_map"] is None and "the predictions have none" in " ".join(summary["notes"])
    evaluation = evaluate(data, predicted(data, [step(60, 60)]), conf=0.95)
    assert [evaluation.summary()[key] for key in ("mask_map", "area_error")] == [0, None]
    assert "not measured" in describe(evaluation)


def test_a_line_is_scored_as_a_line_and_not_as_its_box():
    line = Box("pit", (10, 10, 70, 70), shapes=(Shape("linestrip", ((10, 10), (40, 40), (70, 70))),))
    data = dataset(plate("a.png", line))
    thin = [(10, 10), (13, 10), (70, 67), (70, 70), (67, 70), (10, 13)]
    assert evaluate(data, predicted(data, [thin])).summary()["mask_map50"] == pytest.approx(1)


def test_results_hold_segmentations_lengths_and_areas(tmp_path):
    data = dataset(plate("a.png", polygon(step(0, 0))))
    frame = predicted(data, [[(0, 0), (40, 0), (0, 30)]])
    write_predictions(frame, data, file := tmp_path / "out.json")
    (row,) = json.loads(file.read_text())
    assert (row["segmentation"], row["length"], row["area"]) == ([[0, 0, 40, 0, 0, 30]], 50, 600)
    write_predictions(frame.drop(columns="segmentation"), data, file)
    (row,) = json.loads(file.read_text())
    assert ("segmentation" in row, row["length"], row["area"]) == (False, 40, 1200)


def test_other_tools_segmentations_are_read(tmp_path):
    data, ring = dataset(plate("a.png", polygon(step(30, 9)))), np.array(step(30, 9))
    pixels = oracle_masks.decode(rle_of([ring])).ravel("F")
    runs = np.diff(np.flatnonzero(np.diff(pixels, prepend=2, append=2))).tolist()
    for shape in (rle_of([ring]), {"size": [HEIGHT, WIDTH], "counts": runs}, ring.ravel().tolist()):
        file = saved(tmp_path, [{"file_name": "a.png", "category_id": 1, "score": 0.9, "segmentation": shape}])
        summary = evaluate(data, file).summary()
        assert (summary["map"], summary["mask_map"]) == pytest.approx((1, 1))
        write_predictions(read_predictions(file, data), data, file)
        assert json.loads(file.read_text())[0]["area"] == 300
    (tmp_path / "a.txt").write_text(" ".join(map(str, [0, *(ring / (WIDTH, HEIGHT)).ravel(), 0.9])))
    assert evaluate(data, tmp_path / "a.txt").summary()["mask_map"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ({"size": [160, 160], "counts": [25600]}, "a.png.*size"),
        ({"size": [HEIGHT, WIDTH], "counts": [5, 10**6]}, "a.png.*counts"),
        ({"size": [HEIGHT, WIDTH], "counts": [-5, 10**30]}, "a.png"),
        ({"size": [HEIGHT, WIDTH], "counts": "!!"}, "a.png"),
        ({"size": [HEIGHT, WIDTH]}, "no counts"),
        ([[1, 2, 3, 4, 5, 6, 7]], "pairs of numbers"),
        ([[1, 2, 3, 4, 5, None]], "pairs of numbers"),
        ([["x"] * 6], "a.png"),
        ([], "no bbox and no segmentation"),
    ],
)
def test_a_damaged_segmentation_is_named(tmp_path, shape, message):
    file = saved(tmp_path, [{"file_name": "a.png", "category_id": 1, "score": 0.9, "segmentation": shape}])
    with pytest.raises(NoduleError, match=f"results.json.*{message}"):
        evaluate(dataset(plate("a.png", polygon(step(0, 0)))), file)


def test_compare_sees_worse_outlines_in_the_same_boxes():
    data = dataset(*(plate(f"{number}.png", *[polygon(step(10, 10))][: number % 4]) for number in range(120)))

    def scored(points, data=data):
        frame = predicted(data, *([points][: len(s.boxes)] for s in data.samples))
        return evaluate(data, frame, conf=0.5, grades=["0,0"])

    exact, thin = scored(step(10, 10)), scored([(10, 10), (30, 10), (14, 14), (10, 30)])
    comparison = compare_evaluations([exact, thin])
    verdicts = dict(comparison.rows(comparison.evaluations[1]).verdict)
    assert verdicts["map"] == "no clear change"
    assert {verdicts[key] for key in ("mask_map50", "mask_map", "area_error", "covered_share_error")} == {"worse"}
    (gate,) = comparison.gates.values()
    assert {"mask_map", "area_error"} <= set(gate.worse) and "covered share error" in comparison.text()

    boxes = evaluate(data, exact.boxes.query("kind == 'prediction'"), conf=0.5, grades=["0,0"])
    corner = polygon([(10, 10), (30, 10), (10, 30)])
    redrawn = dataset(*(replace(s, boxes=(corner,)[: len(s.boxes)]) for s in data.samples))
    for other, reason in ((boxes, "gives no outlines"), (scored(step(10, 10), redrawn), "different outlines")):
        comparison = compare_evaluations([exact, other])
        (gate,) = comparison.gates.values()
        assert not gate.passed and reason in gate.reasons[-1] and "mask_map" not in set(comparison.table.metric)
    assert all(gate.passed for gate in compare_evaluations([boxes, exact]).gates.values())


def test_the_report_has_the_figures_and_draws_each_rows_own_outline(tmp_path):
    boxes = Box("pit", (80, 0, 99, 9)), polygon(step(50, 50))
    plates = plate("a.png", polygon(step(0, 0))), plate("b.png", *boxes)
    data = dataset(*(replace(s, image=str(tmp_path / s.name), codec="PNG") for s in plates))
    draw(data)
    evaluation = evaluate(data, predicted(data, [step(0, 0, 23)], [step(50, 50, 26)]), conf=0.5)
    marks = [mark_of(evaluation, row, TRUTH) for row in evaluation.boxes.index]
    assert [outline_area(mark.outline) for mark in marks] == [300, 0, 300, 330, 360]
    drawn, plain = thumbnails([(data.samples[0], [mark], None) for mark in (marks[0], marks[0]._replace(outline=()))])
    assert drawn != plain
    write_report(evaluation, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Mask mAP@0.5" in page and page.index("area +20%") < page.index("area +10%")


def test_scoring_boxes_loads_nothing_for_outlines():
    code = "import sys, nodule_data.evaluation.evaluate; sys.exit(bool({'cv2', 'shapely'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
