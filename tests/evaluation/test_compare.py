import pytest
from msgspec.structs import replace

from nodule_data import compare
from nodule_data.evaluation.evaluate import evaluate
from nodule_data.system.findings import NoduleError
from tests.evaluation.scenes import detector, plates

DATA = plates(40)
WEAK, STRONG = detector(DATA, 1, found=0.6), detector(DATA, 2, found=0.9)


def test_a_better_model_is_called_better_and_the_changes_add_up():
    weak, strong = evaluate(DATA, WEAK), evaluate(DATA, STRONG)
    comparison = compare([weak, strong])
    (result,) = comparison.summary()["runs"].values()
    change = result["differences"]["map50"]
    assert change["difference"] == pytest.approx(strong.coco.ap50() - weak.coco.ap50())
    assert 0 < change["low"] < change["difference"] < change["high"]
    assert change["verdict"] == result["differences"]["count_error"]["verdict"] == "better"
    assert len(result["found"]) - len(result["lost"]) == strong.summary()["tp"] - weak.summary()["tp"]
    assert f"lost {len(result['lost'])} defects" in comparison.text()


def test_the_same_model_differs_by_nothing_in_whatever_order_the_data_was_read():
    samples = tuple(replace(s, boxes=s.boxes[::-1]) for s in DATA.samples[::-1])
    shuffled = replace(DATA, samples=samples, classes=DATA.classes[::-1])
    comparison = compare([evaluate(DATA, WEAK), evaluate(shuffled, WEAK)])
    assert comparison.table.difference.abs().max() < 1e-6
    assert set(comparison.table.verdict) <= {"no clear change", "too few"}
    assert comparison.changes.empty


def test_images_renamed_between_two_runs_are_paired_by_content():
    known = replace(DATA, samples=tuple(replace(s, origin=replace(s.origin, digest=s.name)) for s in DATA.samples))
    renamed = replace(known, samples=tuple(replace(s, name=f"new/{s.name}") for s in known.samples))
    assert compare([evaluate(known, WEAK), evaluate(renamed, WEAK.assign(image="new/" + WEAK.image))]).changes.empty


def test_different_images_are_refused():
    fewer = replace(DATA, samples=DATA.samples[:-1])
    with pytest.raises(NoduleError, match=r"different images \(1 not in both: 039\.png"):
        compare([evaluate(DATA, WEAK), evaluate(fewer, detector(fewer, 0))])


def test_different_labels_are_refused():
    last = DATA.samples[-1]
    edited = replace(DATA, samples=(*DATA.samples[:-1], replace(last, boxes=last.boxes[1:])))
    with pytest.raises(NoduleError, match=r"different labels, on 039\.png"):
        compare([evaluate(DATA, WEAK), evaluate(edited, WEAK)])
