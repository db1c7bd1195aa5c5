import json
import logging
import shutil

import pandas as pd
import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from nodule_data.cli.main import app
from nodule_data.converters.read import read_dataset
from nodule_data.runs.run import Run
from nodule_data.system.findings import NoduleError
from nodule_data.train.models.table import model_spec
from nodule_data.train.recipe_files import load_recipe
from nodule_data.workflows.ablation.ablate import ablate
from nodule_data.workflows.ablation.grids import GRIDS, build_grid

QUICK = {"epochs": 2, "imgsz": 64, "settings": {"pretrained": False, "amp": False}}
MARKUP = "=<b>../CON"
GRID = {"plain": {"model": "yolov5-mv3"}, MARKUP: {"model": "yolov5-mv3", "box_loss": "giou"}}


def specs(grid):
    return [model_spec(load_recipe(settings=row)) for row in build_grid(grid).values()]


@pytest.mark.parametrize("grid", GRIDS)
def test_the_rows_of_a_paper_grid_are_different_models(grid):
    assert len(set(specs(grid))) == len(GRIDS[grid])


def test_the_copper_grid_is_table_1():
    ticks = [
        (s.backbone == "mobilenetv3-small", s.attention == "biformer", s.box_loss == "focal-eiou") for s in specs(None)
    ]
    assert ticks == [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 0), (1, 0, 1), (1, 1, 1)]


def test_varied_settings_are_crossed_with_each_other_and_with_the_grid():
    assert build_grid(vary={"lr": [1, 2], "seed": [3]}, also=["nodule-s"]) == {
        "lr=1, seed=3": {"lr": 1, "seed": 3},
        "lr=2, seed=3": {"lr": 2, "seed": 3},
        "nodule-s": {"model": "nodule-s"},
    }
    assert build_grid("aluminium", {"seed": [1, 2]})["yolov4, seed=2"] == {"model": "yolov4", "seed": 2}
    with pytest.raises(NoduleError, match="sets box_loss itself"):
        build_grid("copper", {"box_loss": ["giou"]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- yolov5s", "is not a grid"),
        ("model: yolov5s", "is not a grid"),
        ("", "is empty"),
        ("a: {model: yolov5s", "is not YAML"),
        ("a: {epochs: 9}", "all rows share"),
        ("a: {}\nb: {modle: yolov5s}", "Row 'b'.*model"),
        ("a: {}\nb: {neck: pan}", "Row 'b'.*bifpn-lite"),
        ("\n".join(f"r{n}: {{}}" for n in range(201)), "201 rows"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_grid_is_refused_before_anything_is_written(plates, tmp_path, text, message):
    (tmp_path / "grid.yaml").write_text(text)
    with pytest.raises(NoduleError, match=message):
        ablate(plates, tmp_path / "out", tmp_path / "grid.yaml", **QUICK)
    assert not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def ablated(plates, tmp_path_factory):
    """The folder and the JSON of one command."""
    out = tmp_path_factory.mktemp("ablated") / "out"
    out.with_name("grid.yaml").write_text(json.dumps(GRID))
    flags = ["--epochs=2", "--imgsz=64", "--no-pretrained", "--set=amp=false", "--json"]
    command = ["ablate", str(plates), "--out", str(out), "--grid", str(out.with_name("grid.yaml")), *flags]
    return out, json.loads(CliRunner().invoke(app, command, catch_exceptions=False).stdout)


@pytest.fixture
def out(ablated, tmp_path):
    return shutil.copytree(ablated[0], tmp_path / "out")


def test_the_table_holds_each_runs_own_scores_at_one_budget(ablated):
    out, result = ablated
    assert list(result["rows"]) == list(GRID)
    runs = [Run.open(out / row["run"]) for row in result["rows"].values()]
    assert len({run.record.fingerprint for run in runs}) == 1
    assert [run.record.recipe.box_loss for run in runs] == [None, "giou"]
    for run, row in zip(runs, result["rows"].values(), strict=True):
        test = json.loads((run.folder / "metrics.json").read_bytes())["test"]
        for name in ("precision", "recall", "map50", "map"):
            assert row[name] == pytest.approx(test[name])
        assert [row["map50_low"], row["map50_high"]] == pytest.approx(test["intervals"]["map50"])
        assert (row["epochs"], run.record.recipe.patience) == (2, 0)
        assert min(row[name] for name in ("parameters_fused", "gflops", "size_mb", "latency_ms")) > 0


def test_a_row_name_stays_text(ablated):
    out, _ = ablated
    assert sorted(path.name for path in (out / "runs").iterdir()) == ["01-plain", "02-b-con"]
    assert pd.read_csv(out / "table.csv").row.tolist() == ["plain", f"'{MARKUP}"]
    page = (out / "report.html").read_text("utf-8")
    assert "&lt;b&gt;../CON" in page and MARKUP not in page and "Objectness loss" in page


def test_resuming_keeps_finished_rows_and_ends_a_stopped_one(plates, out):
    class Stop(logging.Handler):
        def emit(self, record):
            if "mAP" in record.getMessage():
                raise KeyboardInterrupt

    kept = (out / "runs/01-plain/weights.safetensors").stat().st_mtime_ns
    grid, log, stop = GRID | {"again": GRID["plain"]}, logging.getLogger("nodule_data"), Stop()
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(stop)
    try:
        with pytest.raises(KeyboardInterrupt):
            ablate(plates, out, grid, resume=True, **QUICK)
    finally:
        log.removeHandler(stop)
        log.setLevel(level)
    assert not (out / "table.csv").exists() and not Run.open(out / "runs/03-again", unfinished=True).record.finished
    ablation = ablate(plates, out, grid, resume=True, **QUICK)
    assert (out / "runs/01-plain/weights.safetensors").stat().st_mtime_ns == kept
    first, again = (ablation.runs[name].folder / "weights.safetensors" for name in ("plain", "again"))
    assert first.read_bytes() == again.read_bytes()
    assert "against plain" in ablation.text()


def test_resuming_never_mixes_two_experiments(plates, out):
    dataset = read_dataset(plates)
    for data, grid, changes, message in [
        (plates, GRID, {"resume": False}, "--resume"),
        (plates, GRID, {"epochs": 3}, "started with epochs 2, not 3"),
        (plates, {"plain": {"model": "yolov5s"}}, {}, "started with model yolov5-mv3"),
        (replace(dataset, samples=dataset.samples[1:]), GRID, {}, "other images"),
    ]:
        with pytest.raises(NoduleError, match=message):
            ablate(data, out, grid, **QUICK | {"resume": True} | changes)
    assert (out / "table.csv").exists()


def test_a_failed_row_does_not_stop_the_others(plates, tmp_path):
    grid = {"lost": {"weights": "nowhere.safetensors"}, "fine": None}
    with pytest.raises(NoduleError, match=r"1 of 2 rows failed(.|\n)*nowhere"):
        ablate(plates, tmp_path / "out", grid, **QUICK)
    assert Run.open(tmp_path / "out/runs/02-fine").record.finished and not (tmp_path / "out/table.csv").exists()


def test_a_folder_of_the_users_is_never_replaced(plates, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(NoduleError, match="never replaced"):
        ablate(plates, tmp_path, GRID, overwrite=True, **QUICK)
