import json

import pandas as pd
import pytest
import safetensors.torch
import timm
import torch
from msgspec.structs import asdict, replace

from nodule_data.dataset.grades import Grades
from nodule_data.runs.run import Run
from nodule_data.system.findings import NoduleError
from nodule_data.train.checkpoint import WEIGHTS, load_card, load_network
from nodule_data.train.fit.validator import Validator
from nodule_data.train.models.table import MODELS, build_network


def weights(run):
    return safetensors.torch.load_file(run.folder / WEIGHTS)


def same(a, b):
    return all(torch.equal(a[name], b[name]) for name in a)


@pytest.fixture(scope="module")
def first(quick, tmp_path_factory):
    return quick(tmp_path_factory.mktemp("first") / "run")


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    """A file with the form of the default backbone's download."""
    path = tmp_path_factory.mktemp("weights") / "model.safetensors"
    model = timm.create_model(build_network(MODELS["nodule-n"], 1).backbone.pretrained)
    safetensors.torch.save_file(model.state_dict(), path)
    return path


@pytest.fixture(scope="module")
def learned(quick, plate_folder, tmp_path_factory):
    before = {path: path.read_bytes() for path in plate_folder.iterdir()}
    run = quick(tmp_path_factory.mktemp("learned") / "run", plate_folder, epochs=40, imgsz=128, lr=0.01, score=True)
    assert {path: path.read_bytes() for path in plate_folder.iterdir()} == before
    return run


def test_it_learns_and_leaves_a_whole_run(learned):
    run = learned
    metrics = json.loads((run.folder / "metrics.json").read_text())
    assert metrics["test"]["map50"] > 0.2
    assert load_card(run).class_conf == pytest.approx(metrics["val"]["thresholds"])
    assert pd.read_csv(run.folder / "history.csv").epoch.iloc[-1] >= 40
    assert not list(run.folder.glob("checkpoint*")) and (run.folder / "report.html").is_file()


def test_the_grades_suit_the_data_unless_they_are_given(quick, plates, tmp_path):
    sparse = replace(plates, samples=tuple(replace(sample, boxes=sample.boxes[:3]) for sample in plates.samples))
    assert load_card(quick(tmp_path / "default", sparse, epochs=1)).grades == Grades(0, 0)
    given = quick(tmp_path / "given", sparse, epochs=1, grades=["2,5", "nodule=1,4"])
    assert load_card(given).grades == Grades(2, 5, {"nodule": (1, 4)})
    with pytest.raises(NoduleError, match="no class is named 'crack'"):
        quick(tmp_path / "unknown", sparse, grades="crack=0,0")


def test_the_seed_decides_the_weights(quick, first, tmp_path):
    assert same(weights(first), weights(quick(tmp_path / "again", **asdict(first.record.recipe))))
    assert not same(weights(first), weights(quick(tmp_path / "other", seed=1)))


@pytest.mark.parametrize("optimizer", ["muon", "adamw", "sgd"])
def test_each_optimiser_lowers_the_loss_in_full_precision(quick, tmp_path, optimizer):
    run = quick(tmp_path / "run", optimizer=optimizer, amp=False, epochs=6, lr=0.01, weight_decay=0)
    loss = pd.read_csv(run.folder / "history.csv").loss
    assert loss.iloc[-1] < loss.iloc[0]


def test_minutes_end_a_run_of_many_epochs(quick, tmp_path):
    history = pd.read_csv(quick(tmp_path / "run", epochs=1_000_000, minutes=0.03).folder / "history.csv")
    assert history.epoch.iloc[-1] < 1000 and history.lr.iloc[-1] == history.lr.min()


def test_early_stopping_keeps_the_best_weights(quick, learned, tmp_path):
    # The rate climbs for the whole run, to where it ruins the model.
    ruin = {"epochs": 200, "imgsz": 128, "lr": 0.3, "weight_decay": 1.0, "warmup": 1.0, "patience": 1}
    run = quick(tmp_path / "run", learned.dataset, start=learned, **ruin)
    history = pd.read_csv(run.folder / "history.csv").dropna()
    kept = Validator(run.dataset.subset("val"), load_card(run)).score(load_network(run)[0])
    assert history.epoch.iloc[-1] < 200 and history.map50.iloc[-1] < history.map50.iloc[-2]
    assert kept[0] == pytest.approx(history.map50.iloc[-2], abs=0.005)


def test_a_frozen_backbone_stays_as_it_was_loaded(quick, classifier, tmp_path):
    loaded = safetensors.torch.load_file(classifier)
    frozen = weights(quick(tmp_path / "frozen", model="nodule-s", weights=str(classifier), freeze=1.0))
    halfway = {"model": "nodule-s", "freeze": 0.5, "frozen_batch": 2, "settle": 0}
    thawed = weights(quick(tmp_path / "thawed", weights=str(classifier), **halfway))
    assert torch.equal(frozen["backbone.layers.0.weight"], loaded["conv_stem.weight"])
    assert torch.equal(frozen["backbone.layers.1.running_mean"], loaded["bn1.running_mean"])
    assert not torch.equal(thawed["backbone.layers.0.weight"], loaded["conv_stem.weight"])


def test_a_later_round_keeps_the_rows_of_known_classes(quick, plates, first, tmp_path):
    run = quick(tmp_path / "run", replace(plates, classes=(*plates.classes, "crack")), start=first, lr=1e-9)
    old, new = (weights(r)["head.classes.0.weight"] for r in (first, run))
    assert len(new) == 2 and run.record.parent == str(first.folder)
    torch.testing.assert_close(new[:1], old)


def test_divergence_is_named_and_leaves_no_finished_run(quick, tmp_path):
    with pytest.raises(NoduleError, match=r"diverged.*lr="):
        quick(tmp_path / "run", lr=1e6, optimizer="sgd", weight_decay=1.0, epochs=20)
    with pytest.raises(NoduleError, match="did not finish"):
        Run.open(tmp_path / "run")
    with pytest.raises(NoduleError, match="--resume"):
        quick(tmp_path / "run")


def test_a_batch_that_cannot_fit_is_named(quick, tmp_path):
    with pytest.raises(NoduleError, match=r"Too little memory.*--batch"):
        quick(tmp_path / "run", batch=100_000, imgsz=8192, crop=8192)
    assert not Run.open(tmp_path / "run", unfinished=True).record.finished


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"weights": "absent.safetensors"}, "absent.safetensors: no such file"),
        ({"weights": __file__}, "damaged"),
        ({"model": "yolo11n", "pretrained": True}, "--no-pretrained"),
        ({"device": "7,8"}, "no such device"),
        ({"sampling": {"a": 0}}, "above 0"),
    ],
)
def test_bad_settings_write_nothing(quick, tmp_path, changes, cause):
    with pytest.raises(NoduleError, match=cause):
        quick(tmp_path / "run", **changes)
    assert not list(tmp_path.iterdir())


def test_weights_of_another_backbone_are_refused(quick, classifier, tmp_path):
    with pytest.raises(NoduleError, match="another model"):
        quick(tmp_path / "run", model="yolov5-mv3", weights=str(classifier))


def test_data_with_no_boxes_is_refused(quick, plates, tmp_path):
    with pytest.raises(NoduleError, match="no boxes"):
        quick(tmp_path / "run", replace(plates, samples=tuple(replace(s, boxes=()) for s in plates.samples)))


def test_a_finished_run_is_kept_and_resumed_only_as_it_was(quick, plates, first):
    with pytest.raises(NoduleError, match="--overwrite"):
        quick(first.folder)
    with pytest.raises(NoduleError, match="epochs 2, not 3"):
        quick(first.folder, resume=True, epochs=3)
    with pytest.raises(NoduleError, match="other images or labels"):
        quick(first.folder, replace(plates, samples=plates.samples[1:]), resume=True)
    assert quick(first.folder, resume=True) == first


def test_a_default_value_that_is_given_on_resuming_counts_as_given(quick, tmp_path):
    quick(tmp_path / "run", model="nodule-s", epochs=1, seed=1)
    with pytest.raises(NoduleError, match="model nodule-s, not nodule-n"):
        quick(tmp_path / "run", model="nodule-n", epochs=1, resume=True)
    with pytest.raises(NoduleError, match="seed 1, not 0"):
        quick(tmp_path / "run", seed=0, epochs=1, resume=True)


def test_cut_off_weights_are_named(quick, tmp_path):
    run = quick(tmp_path / "run", epochs=1)
    (run.folder / WEIGHTS).write_bytes((run.folder / WEIGHTS).read_bytes()[:5000])
    with pytest.raises(NoduleError, match=r"weights\.safetensors: is missing or damaged"):
        load_network(run)
