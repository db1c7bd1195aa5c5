"""From tags and edits on a document to the boxes that an image should hold."""

import copy

import pytest
from bson import ObjectId
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from nodule_data.annotation.differences import differences
from nodule_data.annotation.edits import NEW
from nodule_data.dataset.model import Box, Origin, Sample, Shape
from nodule_data.dataset.options import ReadOptions
from nodule_data.review_app.carry import Readings, carry_all, carry_pending
from nodule_data.review_app.content import gather
from nodule_data.review_app.documents import bare_document, documents
from nodule_data.review_app.effects import not_followed, settle
from nodule_data.review_app.marks import is_marked, read_edits
from nodule_data.review_app.review_files import Marked
from nodule_data.review_app.schema import TRUTH, detections, to_relative


@pytest.fixture(scope="module")
def loaded(made, tmp_path_factory):
    folder = tmp_path_factory.mktemp("marks")
    run = made.run(folder / "run", made.plates(folder / "plates"))
    made.suspects(run)
    content = gather(run, None, None, False, None, split=None)
    rows = list(documents(content, [sample.image for sample in content.dataset.samples]))
    return lambda number: (rows[number][0], copy.deepcopy(rows[number][1]))


def find(document, field, **attributes):
    return next(d for d in detections(document, field) if attributes.items() <= d.items())


def changes(document, sample):
    """The boxes gone and the boxes come, as (id, label, corners), and how many marks are not followed."""
    settle(document, sample)
    edits, findings = read_edits(document, sample), not_followed(document, sample)
    before, after = ({(box.id, box.label, box.xyxy) for box in boxes} for boxes in (sample.boxes, edits.boxes))
    return before - after, after - before, len(findings)


def plate(*boxes, width=160, height=120):
    boxes = tuple(replace(box, id=number) for number, box in enumerate(boxes))
    return Sample("a.png", "a.png", width, height, Origin("", "a.png", "labelme"), boxes)


SECOND, FOURTH, PIT = (1, "nodule", (50, 10, 70, 30)), (3, "nodule", (10, 60, 30, 80)), (4, "pit", (50, 60, 70, 80))
RENAMED = (4, "nodule", PIT[2])


@pytest.mark.parametrize(
    ("image", "field", "where", "tags", "gone", "come", "warnings"),
    [
        (4, TRUTH, {"cause": "never_seen"}, ["delete"], [SECOND], [], 0),
        (4, TRUTH, {"cause": "never_seen"}, ["class:pit", "class:结节"], [SECOND], [(1, "结节", SECOND[2])], 0),
        (4, TRUTH, {"cause": "never_seen"}, ["delete", "class:pit"], [SECOND], [(1, "pit", SECOND[2])], 1),
        (4, TRUTH, {"cause": "never_seen"}, ["accept"], [], [], 0),
        (4, TRUTH, {"cause": "never_seen"}, ["class: "], [], [], 1),
        (4, TRUTH, {"cause": "never_seen"}, ["hard"], [], [], 1),  # a test image never enters training
        (4, TRUTH, {"cause": "never_seen"}, ["ask Li"], [], [], 0),
        (4, "predictions", {"cause": "background"}, ["accept"], [], [(NEW, "nodule", (130, 90, 150, 110))], 0),
        (4, "predictions", {"cause": "background"}, ["class:pit"], [], [(NEW, "pit", (130, 90, 150, 110))], 0),
        (4, "predictions", {"cause": "background"}, ["accept", "reject"], [], [], 1),
        (4, "predictions", {"cause": "wrong_class"}, ["accept"], [PIT], [RENAMED], 0),
        (4, "predictions", {"cause": "badly_placed"}, ["accept"], [FOURTH], [(3, "nodule", (19, 64, 39, 84))], 0),
        (4, "predictions", {"cause": "badly_placed"}, ["add"], [], [(NEW, "nodule", (19, 64, 39, 84))], 0),
        (4, "predictions", {"cause": "background"}, ["class:"], [], [], 1),
        (4, "predictions", {"eval": "tp"}, ["accept"], [], [], 1),
        (4, "predictions", {"eval": "tp"}, ["delete"], [], [], 1),
        (4, "near_misses", {}, ["accept"], [], [], 1),
        (4, "near_misses", {}, ["class:pit"], [(2, "nodule", (90, 10, 110, 30))], [(2, "pit", (90, 10, 110, 30))], 0),
        (0, "suggestions", {"kind": "missing"}, ["accept", "hard"], [], [(NEW, "nodule", (130, 10, 150, 30))], 0),
        (0, "suggestions", {"kind": "missing"}, ["accept"], [], [(NEW, "nodule", (130, 10, 150, 30))], 0),
        (0, "suggestions", {"kind": "missing"}, ["reject"], [], [], 0),
        (0, "suggestions", {"kind": "spurious"}, ["accept"], [SECOND], [], 0),
        (0, "suggestions", {"kind": "spurious"}, ["hard"], [], [], 0),
        (0, "suggestions", {"kind": "badly_placed"}, ["accept"], [FOURTH], [(3, "nodule", (19, 64, 39, 84))], 0),
        (0, "suggestions", {"kind": "wrong_class"}, ["accept"], [PIT], [RENAMED], 0),
    ],
)
def test_a_tag_makes_its_change_and_no_other(loaded, image, field, where, tags, gone, come, warnings):
    sample, document = loaded(image)
    assert not is_marked(document, sample)
    box = find(document, field, **where)
    box["tags"] = tags
    assert is_marked(document, sample)
    assert changes(document, sample) == (set(gone), set(come), warnings)
    assert read_edits(document, sample).hard == ("hard" in tags)
    box["tags"] = []
    assert changes(document, sample) == (set(), set(), 0) and not is_marked(document, sample)


def test_a_box_verdict_on_the_image_is_named_and_not_followed(loaded):
    sample, document = loaded(4)
    document["tags"] = ["delete"]
    assert changes(document, sample) == (set(), set(), 1)


def test_moved_drawn_and_removed_boxes_count(loaded):
    sample, document = loaded(4)
    labels = detections(document, TRUTH)
    labels[3]["bounding_box"] = to_relative((12, 62, 34, 80), sample)
    del labels[1]
    labels.append({"_id": ObjectId(), "label": "pit", "bounding_box": to_relative((150, 5, 170, 15), sample)})
    labels.append({"_id": ObjectId(), "bounding_box": to_relative((1, 1, 5, 5), sample)})
    come = {(3, "nodule", (12, 62, 34, 80)), (NEW, "pit", (150, 5, 160, 15))}
    assert changes(document, sample) == ({SECOND, FOURTH}, come, 1)


def test_an_accepted_box_stands_in_for_a_label_that_was_deleted(loaded):
    sample, document = loaded(4)
    find(document, TRUTH, cause="below_threshold")["tags"] = ["delete"]
    find(document, "near_misses").update(tags=["accept"], bounding_box=to_relative((92, 10, 110, 30), sample))
    assert changes(document, sample) == ({(2, "nodule", (90, 10, 110, 30))}, {(NEW, "nodule", (92, 10, 110, 30))}, 0)


def test_a_merged_defect_knows_its_neighbour(made, tmp_path):
    run = made.run(tmp_path / "run", made.plates(tmp_path / "plates"), [("nodule", 10, 10, 70, 30, 0.9)])
    content = gather(run, None, None, False, None, split=None, conf=0.5)
    _, document = list(documents(content, [sample.image for sample in content.dataset.samples]))[4]
    (prediction,) = detections(document, "predictions")
    merged = [(label["why"], label.get("merged_by") and label["merged_by"][0]) for label in detections(document, TRUTH)]
    assert merged == [("Merged", str(prediction["_id"]))] * 2 + [("Not seen", None)] * 4


@given(st.data(), st.integers(8, 60_000), st.integers(8, 60_000))
def test_untouched_boxes_come_back_exactly(data, width, height):
    def span(size):
        return sorted(data.draw(st.lists(st.floats(0, size), min_size=2, max_size=2)))

    corners = [(x[0], y[0], x[1], y[1]) for x, y in ((span(width), span(height)) for _ in range(4))]
    polygon = (Shape("polygon", ((0, 0), (1, 0), (1, 1))),)
    sample = plate(*(Box("0", xyxy, shapes=polygon) for xyxy in corners + corners[:1]), width=width, height=height)
    document = bare_document(sample, "a.png")
    assert len({d["_id"] for d in detections(document, TRUTH)}) == 5
    assert not is_marked(document, sample)
    assert read_edits(document, sample).boxes == sample.boxes


def reloaded(document, sent, now, applied=None):
    """The document on the labels of `now`, after `apply` has written the boxes `applied`."""
    pending = differences(sent.boxes if applied is None else applied, read_edits(document, sent).boxes)
    fresh = bare_document(now, "a.png")
    readings = Readings(ReadOptions(), ReadOptions())
    return fresh, len(carry_pending(Marked(sent, document), pending, Marked(now, fresh), readings))


def test_deleting_one_twin_does_not_doom_the_other():
    box = Box("0", (1, 1, 9, 9))
    sent, now = plate(box, box), plate(box)
    document = bare_document(sent, "a.png")
    detections(document, TRUTH)[0]["tags"] = ["delete"]
    applied = read_edits(document, sent).boxes
    assert len(applied) == 1
    assert read_edits(reloaded(document, sent, now, applied)[0], now).boxes == now.boxes


def test_edits_last_until_they_are_applied_and_then_never_come_back():
    sent = plate(Box("0", (1, 1, 9, 9)), Box("0", (20, 1, 29, 9)), Box("0", (40, 1, 49, 9)))
    document = bare_document(sent, "a.png")
    labels = detections(document, TRUTH)
    labels[0].update(bounding_box=to_relative((2.2, 2, 9, 9), sent), tags=["hard"])
    labels[1] = {"_id": ObjectId(), "label": "0", "bounding_box": to_relative((60, 1, 69, 9), sent)}
    labels[2]["tags"] = ["class:pit"]
    edits, same = read_edits(document, sent), bare_document(sent, "a.png")
    carry_all(document, same)
    assert read_edits(same, sent) == read_edits(reloaded(document, sent, sent)[0], sent) == edits

    now = plate(Box("0", (2, 2, 9, 9)), Box("pit", (40, 1, 49, 9)), Box("0", (60, 1, 69, 9)))
    fresh, lost = reloaded(document, sent, now, edits.boxes)
    assert (read_edits(fresh, now).boxes, read_edits(fresh, now).hard, lost) == (now.boxes, True, 0)
    taken_back = reloaded(document, sent, sent, edits.boxes)[0]
    assert read_edits(taken_back, sent).boxes == sent.boxes

    redrawn = plate(Box("0", (5, 5, 15, 15)), *sent.boxes[1:])
    assert reloaded(document, sent, redrawn)[1] == 1
