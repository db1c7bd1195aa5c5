import pytest

from nodule_data.dataset.grades import ANY_DEFECT_FAILS, COPPER_PAPER, Grades, default_grades, parse_grades
from nodule_data.evaluation.evaluate import evaluate
from nodule_data.evaluation.summary import describe
from nodule_data.system.findings import NoduleError
from tests.evaluation.scenes import dataset, frame, grid, sample


def with_counts(*counts):
    return dataset(*(sample(str(number), grid(count)) for number, count in enumerate(counts)), classes=["pit"])


def test_plant_figures():
    counts = {"passed": (2, 0), "rejected": (0, 1), "clean": (0, 0), "undergraded": (101, 100), "right": (31, 31)}
    data = dataset(*(sample(name, grid(true)) for name, (true, _) in counts.items()))
    guesses = frame(*[(name, *box, 0.9) for name, (_, counted) in counts.items() for box in grid(counted)])
    plates = evaluate(data, guesses, conf=0.5).summary()["plates"]
    assert [plates[key] for key in ("defective", "defective_passed", "good", "good_rejected")] == [2, 0, 3, 0]
    assert [plates[key] for key in ("count_error", "count_bias", "grade_accuracy")] == [0.8, -0.4, 0.8]
    assert plates["relative_count_error"] == pytest.approx((1 + 1 / 101) / 3)
    assert plates["grade_confusion"]["Poor"] == {"Good": 0, "Neutral": 1, "Poor": 0}
    strict = evaluate(data, guesses, conf=0.5, grades=["0,0"]).summary()["plates"]
    assert [strict[key] for key in ("defective", "defective_passed", "good", "good_rejected")] == [3, 1, 2, 1]


def test_grades():
    assert [Grades().grade({"a": n}) for n in (0, 30, 31, 100, 101)] == ["Good", "Good", "Neutral", "Neutral", "Poor"]
    grades = parse_grades(["5,10", "a=b=0,2"])
    assert [grades.grade(counts) for counts in ({"c": 5}, {"a=b": 1}, {"a=b": 1, "c": 10})] == [
        "Good",
        "Neutral",
        "Poor",
    ]
    for bad in ("30", "9,3", "a=x,y"):
        with pytest.raises(NoduleError, match="--grades"):
            parse_grades([bad])
    with pytest.raises(NoduleError, match="no class is named 'a=b'"):
        grades.check_classes(["c"])


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ((0, 1, 2, 9), ANY_DEFECT_FAILS),
        ((0, 0), ANY_DEFECT_FAILS),
        ((*[2] * 30, 150), ANY_DEFECT_FAILS),
        ((0, 0, 150), ANY_DEFECT_FAILS),
        ((44, 90, 124, 273), COPPER_PAPER),
        ((0, 12, 60, 130), COPPER_PAPER),
    ],
)
def test_the_paper_s_limits_are_the_default_only_where_the_plates_span_them(counts, expected):
    assert default_grades(with_counts(*counts)) == evaluate(with_counts(*counts), frame()).grades == expected


def test_passed_means_graded_good():
    evaluation = evaluate(with_counts(40, 40), frame(*[("0", *box, 0.9) for box in grid(5)]), grades=["30,100"])
    summary = evaluation.summary()
    assert summary["plates"]["defective_passed"] == 2
    assert summary["plates"]["grade_accuracy"] is summary["intervals"]["grade_accuracy"] is None
    assert "grades right" not in describe(evaluation)


def test_a_class_may_be_let_off_where_any_defect_fails():
    grades = parse_grades(["stain=2,5"], ANY_DEFECT_FAILS)
    assert [grades.grade(counts) for counts in ({"stain": 2}, {"stain": 3}, {"pit": 1})] == ["Good", "Neutral", "Poor"]
    assert grades.text().startswith(
        "For stain: up to 2 defects is Good, up to 5 is Neutral, and more is Poor. For other classes: any defect fails"
    )
