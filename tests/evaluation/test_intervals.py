import pytest
from msgspec.structs import replace
from scipy import stats

from benchmarks.verdicts import PLANTS, trial, true_figures
from nodule_data.evaluation.evaluate import evaluate
from nodule_data.evaluation.intervals import _student
from tests.evaluation.scenes import dataset, detector, frame, grid, plates, sample


def perfect(data):
    return evaluate(data, frame(*[(s.name, b.label, *b.xyxy, 0.9) for s in data.samples for b in s.boxes]), conf=0.5)


def test_two_defects_found_do_not_show_a_perfect_model():
    intervals = perfect(dataset(sample("a", grid(1)), sample("b", grid(1)))).summary()["intervals"]
    for name in ("map50", "map", "precision", "recall", "f1"):
        assert intervals[name] == pytest.approx((0.198, 1), abs=0.001)  # Wilson's corrected interval for 2 of 2
    assert intervals["passed_share"] == pytest.approx((0, 0.802), abs=0.001)
    assert intervals["count_error"] is None


@pytest.mark.parametrize("link", ["origin", "group"])
def test_related_images_count_as_one(link):
    data = plates(12, splits=["test"])
    data = replace(data, samples=tuple(replace(s, group=s.name if link == "group" else None) for s in data.samples))
    found = detector(data, 0)
    copies = [replace(s, name=f"{n}/{s.name}") for n in range(4) for s in data.samples]
    if link == "group":
        copies = [replace(s, origin=replace(s.origin, name=s.name)) for s in copies]
    repeated = frame(*[(f"{n}/{image}", *rest) for n in range(4) for image, *rest in found.itertuples(index=False)])
    once, again = evaluate(data, found, conf=0.5), evaluate(replace(data, samples=tuple(copies)), repeated, conf=0.5)
    assert again.photographs == 12
    assert again.figures["recall"].interval() == pytest.approx(once.figures["recall"].interval(), abs=0.02)


@pytest.mark.parametrize("units", [5, 10, 200])
@pytest.mark.parametrize("tail", [0.05, 0.025, 0.002])
def test_student_s_t_is_close_to_scipy_s(units, tail):
    assert _student(tail, units) == pytest.approx(stats.t.isf(tail, units - 1), rel=0.03)


def test_equal_models_get_no_verdict_and_intervals_hold():
    """A small seeded part of `benchmarks/verdicts.py`."""
    plant = PLANTS["sparse"]
    truth = true_figures(plant, 3000)
    trials = [trial(plant, truth, images, 15) for images in (2, 10, 40)]
    assert sum(verdicts for *_, verdicts in trials) <= 0.07 * 45
    for given, held, _ in trials:
        assert held.total() >= 0.92 * given.total() > 0
