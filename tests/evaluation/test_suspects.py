import pandas as pd
import pytest

from benchmarks.label_noise import corrupt, hits, recall_at
from nodule_data.converters.predictions.arrays import scored_boxes
from nodule_data.converters.read import read_dataset
from nodule_data.curation.flips import expand
from nodule_data.curation.split.split import split
from nodule_data.evaluation.suspects.ranking import load_suspects, rank_suspects, save_suspects
from nodule_data.evaluation.suspects.summary import describe_suspects
from nodule_data.runs.recipe import Recipe
from nodule_data.runs.run import Run
from nodule_data.system.findings import NoduleError
from nodule_data.train.train import train_model
from nodule_data.workflows.mirror_average import average_views
from nodule_data.workflows.suspect_folds import find_suspects, plan_folds
from nodule_data.workflows.synthetic_plates import generate_plates
from tests.evaluation.scenes import dataset, detector, frame, grid, plates, sample

CLEAN = plates(60)
PREDICTIONS = detector(CLEAN, 0, found=0.99, jitter=0.02)


@pytest.fixture(scope="module")
def ranked():
    noisy, errors = corrupt(CLEAN, 0)
    return noisy, errors, rank_suspects(noisy, PREDICTIONS.assign(score=PREDICTIONS.score * 0.2))


def test_planted_errors_come_first_even_from_a_timid_model(ranked):
    noisy, errors, suspects = ranked
    assert suspects.suspicion.is_monotonic_decreasing
    assert min(recall_at(suspects, noisy, errors, 0.05).values()) >= 0.85
    likely = suspects[suspects.likely]
    hit = hits(likely, errors)
    assert (hit >= 0).mean() > 0.8
    assert len(set(hit)) > 0.8 * len(errors)
    assert (likely.kind[hit >= 0] == [errors[place].kind for place in hit[hit >= 0]]).mean() > 0.9


def test_clean_labels_raise_few_suspects():
    suspects = rank_suspects(CLEAN, PREDICTIONS)
    assert suspects.likely.sum() < 0.03 * CLEAN.box_count
    assert set(suspects[suspects.likely].pattern) <= {""}


def test_a_model_that_finds_nothing_accuses_no_label():
    assert describe_suspects(rank_suspects(CLEAN, frame())) == "The models found no label that is likely to be wrong."
    assert rank_suspects(dataset(sample("a.jpg")), frame()).empty


def test_a_suspect_carries_its_label_and_the_suggestion():
    boxes = grid(80)
    labels = [("dent", *boxes[0][1:]), ("pit", 35, 14, 51, 30), *boxes[3:], ("pit", 300, 300, 320, 320)]
    suspects = rank_suspects(dataset(sample("a.jpg", labels)), frame(*[("a.jpg", *box, 0.9) for box in boxes]))
    rows = suspects[suspects.likely].set_index("kind")[["box_id", "label", "x0", "suggested_label", "sx0"]]
    assert {kind: row.tolist() for kind, row in rows.fillna(-1).iterrows()} == {
        "wrong_class": [0, "dent", 10, "pit", 10],
        "badly_placed": [1, "pit", 35, "pit", 30],
        "missing": [-1, "pit", 50, "pit", 50],
        "spurious": [79, "pit", 300, "", -1],
    }


@pytest.mark.parametrize("rows", [0, 1000])
def test_suspects_are_stored_in_the_run(ranked, tmp_path, rows):
    run, suspects = Run(tmp_path), ranked[2][:rows]
    assert load_suspects(run) is None
    save_suspects(run, suspects)
    pd.testing.assert_frame_equal(load_suspects(run), suspects)
    (tmp_path / "suspects.json").write_text('{"columns": {"image": []}}')
    with pytest.raises(NoduleError, match="is damaged"):
        load_suspects(run)


@pytest.fixture(scope="module")
def folded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("folds") / "plates"
    generate_plates(folder, 16, size=(128, 128))
    return split(read_dataset(folder), "60/20/20", folds=2)


@pytest.mark.parametrize(("folds", "count"), [(None, 2), (3, 3)])
def test_each_image_is_held_out_once_with_its_copies(folded, tmp_path, folds, count):
    jobs = plan_folds(expand(folded, ("h",)), tmp_path, Recipe(), folds, minutes=6)
    assert len(jobs) == count
    assert sum(job.recipe.minutes for job in jobs) <= 6
    held = [sample.name for job in jobs for sample in job.held.samples]
    assert sorted(held) == sorted(sample.name for sample in folded.samples)
    for job in jobs:
        held = {sample.origin.name for sample in job.held.samples}
        assert not held & {sample.origin.name for sample in job.learned.subset("train").samples}
        assert set(job.learned.splits) == {"train", "val"}
        assert folds or len({s.fold for s in folded.subset("train").samples if s.origin.name in held}) == 1


def test_find_suspects_trains_folds_and_updates_the_run(folded, tmp_path, caplog):
    run = train_model(folded, tmp_path / "run", epochs=1, imgsz=64, settings={"pretrained": False})
    suspects = find_suspects(run.folder, epochs=1)
    assert "too weak to judge the labels" in caplog.text
    pd.testing.assert_frame_equal(load_suspects(run), suspects)
    assert "Suspect labels" in (run.folder / "report.html").read_text("utf-8")
    assert not (run.folder / "folds").exists()
    with pytest.raises(NoduleError, match="--minutes 0"):
        find_suspects(run, minutes=0)


def test_mirrored_views_are_averaged():
    first = scored_boxes([0, 0], [0, 0], [(10, 10, 30, 30, 0.6), (90, 90, 99, 99, 0.4)])
    second = scored_boxes([0, 0], [0, 1], [(14, 10, 34, 30, 0.2), (90, 90, 99, 99, 0.9)])
    mean = average_views([first, second])
    assert mean.xyxy.ravel() == pytest.approx([90, 90, 99, 99, 10.4, 10, 30.4, 30, 90, 90, 99, 99])
    assert mean.score == pytest.approx([0.45, 0.4, 0.2])
    assert mean.label.tolist() == [1, 0, 0]
    assert len(average_views([first[:0], second[:0]])) == 0
