import json

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from nodule_data import NoduleError, compare, evaluate
from nodule_data.cli.main import app
from nodule_data.converters.predictions.frame import write_predictions
from nodule_data.converters.write import write_dataset
from tests.evaluation.scenes import dataset, detector, draw, frame, grid, sample, save_run

# A third are good plates. Each size differs, and so does each file.
DATA = dataset(*(sample(f"{n}.png", grid(n % 3 * 2), size=(100 + n, 100), codec="PNG") for n in range(150)))


def found(data, score=0.9, misses=(), strays=()):
    rows = [(s.name, b.label, *b.xyxy, score) for n, s in enumerate(data.samples) if n not in misses for b in s.boxes]
    return frame(*rows, *[(f"{n}.png", "pit", 60, 60, 80, 80, score) for n in strays])


def gate(before, after, data=DATA, **settings):
    (result,) = compare([evaluate(data, rows, conf=0.5) for rows in (before, after)], **settings).gates.values()
    return result


def drawn(folder, count):
    data = dataset(*(replace(s, image=str(folder / s.name)) for s in DATA.samples[:count]))
    draw(data)
    return data


def test_two_images_are_too_few_for_any_verdict():
    two = dataset(*DATA.samples[1:3])
    comparison = compare([evaluate(two, rows, conf=0.5) for rows in (frame(), found(two))])
    assert set(comparison.table.verdict) == {"too few"}
    assert comparison.table.low.isna().all()
    assert "too few images" in gate(frame(), found(two), two).reasons[0]


def test_the_gate_opens_for_a_model_that_is_as_good_or_better():
    assert gate(found(DATA), found(DATA, 0.8)).passed
    assert gate(found(DATA, misses=range(60)), found(DATA)).passed
    assert gate(frame(), found(DATA)).passed


def test_no_clear_change_on_few_plates_does_not_open_the_gate():
    few = dataset(*DATA.samples[:30])
    assert "points worse in bad plates passed" in gate(found(few), found(few, 0.8), few).reasons[0]
    assert gate(found(few), found(few, 0.8), few, margin=0.2).passed


def test_identical_predictions_are_no_better_evidence_than_nearly_identical_ones():
    few = dataset(*DATA.samples[:30])
    assert gate(found(few), found(few), few) == gate(found(few), found(few, 0.8), few)
    assert "may differ" in compare([evaluate(few, found(few), conf=0.5)] * 2).text()
    assert gate(frame(), frame()).reasons == ("It finds none of the defects.",)


def test_one_run_given_twice_passes_and_claims_no_confidence(tmp_path):
    data = drawn(tmp_path, 9)
    run, twin = (save_run(tmp_path / name, data, found(data)) for name in ("run", "twin"))
    comparison = compare([run, run.folder, twin])
    assert [result.passed for result in comparison.gates.values()] == [True, False]
    assert "given twice" in comparison.text() and "95% confidence" not in comparison.text()


def test_the_gate_stays_shut_for_more_plates_passed_or_rejected():
    assert "bad plates passed" in gate(found(DATA), found(DATA, misses=range(40))).reasons[0]
    assert "more of every 100 good plates" in gate(found(DATA), found(DATA, strays=(0, 3, 6))).reasons[-1]


def test_a_clear_loss_within_the_margin_is_said_and_allowed():
    data = dataset(*(sample(f"{n}.png", grid(40)) for n in range(120)))
    loose = found(data)
    loose.loc[::20, "x1"] += 8  # still found, but at fewer of COCO's IoUs
    comparison = compare([evaluate(data, rows, conf=0.5) for rows in (found(data), loose)], margin=0.15)
    (run,) = comparison.summary()["runs"].values()
    assert run["differences"]["map"]["verdict"] == "worse" and run["gate"]["passed"]
    assert "within the margin, in: fit of the boxes" in comparison.text()


def test_the_gate_needs_one_rule_for_grades_and_bad_plates():
    pair = [evaluate(DATA, found(DATA), conf=0.5, grades=rule) for rule in ("0,0", "30,100")]
    for grades, reason in ((None, "has other grades"), ("30,100", "no bad plate"), ("0,0", None)):
        (result,) = compare(pair, grades=grades).gates.values()
        assert reason in result.reasons[0] if reason else result.passed


def test_results_files_on_one_dataset_and_the_exit_code(tmp_path):
    data = drawn(tmp_path, 150)
    write_dataset(data, tmp_path / "data", "coco")
    for name, rows in (("old", found(data, misses=range(60))), ("new", found(data))):
        write_predictions(rows, data, tmp_path / f"{name}.json")
    for names, flags, code in (("old new", ["--gate"], 0), ("new old", ["--gate"], 1), ("new old", [], 0)):
        files = [str(tmp_path / f"{name}.json") for name in names.split()]
        result = CliRunner().invoke(app, ["compare", *files, "--data", str(tmp_path / "data"), "--json", *flags])
        (run,) = json.loads(result.stdout)["runs"].values()
        assert result.exit_code == code
        assert run["differences"]["passed_share"]["verdict"] == ("better" if run["gate"]["passed"] else "worse")
    with pytest.raises(NoduleError, match="give --data"):
        compare(files)


def test_images_that_a_run_learned_from_are_no_part_of_its_test(tmp_path):
    data = drawn(tmp_path, 9)
    copy = replace(data.samples[1], name="copy.png", split="train")
    leaky = save_run(tmp_path / "leaky", dataset(copy, *data.samples), detector(data, 0))
    sound = save_run(tmp_path / "sound", data, detector(data, 1))
    summary = evaluate(leaky).summary()
    assert (summary["images"], evaluate(sound).summary()["images"]) == (8, 9)
    assert "learned from them: 1 image (1.png)" in summary["notes"][0]
    assert compare([sound, leaky]).summary()["images"] == 8
