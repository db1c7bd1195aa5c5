"""Runs over the model table, so that a new model is tested unasked."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from msgspec.structs import replace
from typer.testing import CliRunner

from nodule_data.cli.main import app
from nodule_data.converters.read import read_dataset
from nodule_data.inference.card import ModelCard
from nodule_data.system.findings import NoduleError
from nodule_data.train.catalogue import list_models
from nodule_data.train.checkpoint import load_network
from nodule_data.train.export.graphs import trace
from nodule_data.train.models.table import MODELS, STOCK_MODELS, build_network
from nodule_data.train.torch_predictor import torch_forward
from nodule_data.train.train import train_model
from nodule_data.workflows.predict import predict
from nodule_data.workflows.synthetic_plates import generate_plates

LISTED = [*MODELS, *STOCK_MODELS]
RELOAD = """
import sys
from nodule_data import predict
for run in sys.argv[2:]:
    predict(run, sys.argv[1], conf=1e-9).to_pickle(run + ".pickle")
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Each model after one step, and its predictions from a process that did not train it."""
    folder = tmp_path_factory.mktemp("table")
    dataset = read_dataset(generate_plates(folder / "plates", 20, size=(96, 64)))
    # Plain SGD keeps no state, which halves the checkpoints of the large models.
    settings = {"pretrained": False, "tile": False, "amp": False, "optimizer": "sgd", "momentum": 0}
    for model in LISTED:
        train_model(dataset, folder / model, model=model, epochs=1, imgsz=32, settings=settings, score=False)
    image = dataset.samples[0].image
    subprocess.run([sys.executable, "-c", RELOAD, image, *(folder / model for model in LISTED)], check=True)
    yield folder, image
    shutil.rmtree(folder)  # most of a gigabyte


@pytest.mark.parametrize("model", LISTED)
def test_trains_reloads_in_a_new_process_and_predicts(runs, model):
    folder, image = runs
    assert 0 < pd.read_csv(folder / model / "history.csv").loss.iloc[-1] < np.inf
    there = pd.read_pickle(folder / f"{model}.pickle")
    assert len(there) > 0
    pd.testing.assert_frame_equal(predict(folder / model, image, conf=1e-9), there)


def test_fitted_anchors_are_kept_with_the_weights(runs):
    network, _ = load_network(runs[0] / "yolov5-mv3")
    assert network.head.anchors.max() < 32 < build_network(MODELS["yolov5-mv3"], 1).head.anchors.max()


def test_attention_and_the_anchor_head_export_for_any_size():
    torch.manual_seed(0)
    network = build_network(replace(MODELS["yolov5-mv3-biformer"], neck="bifpn-lite", width=32), 2)
    for _ in range(30):  # gives batch norm real statistics, without which every region looks alike
        network(torch.rand(2, 3, 64, 64))
    session = onnxruntime.InferenceSession(trace(network.fuse(), ModelCard(("a", "b"), 64)))
    for shape in ((64, 64), (96, 160)):
        images = np.random.default_rng(0).integers(0, 256, (1, *shape, 3), np.uint8)
        exported = session.run(None, {"images": images})[0]
        np.testing.assert_allclose(exported, torch_forward(network)(images), rtol=1e-3, atol=1e-3)


def test_models_lists_the_table_with_sizes():
    result = CliRunner().invoke(app, ["models", "--num-classes", "4", "--json"])
    models = json.loads(result.stdout)["models"]
    assert list(models) == LISTED
    assert (models["yolov5s"]["parameters"], models["yolov5s"]["parameters_fused"]) == (7_030_417, 7_020_913)
    assert models["yolov5s"]["gflops"] == pytest.approx(15.8, abs=0.05)  # YOLOv5's own figure
    assert all(0 < row["parameters_fused"] < row["parameters"] for row in models.values())


def test_models_times_the_named_ones():
    result = CliRunner().invoke(app, ["models", "yolov5-mv3", "--imgsz", "50", "--latency"])
    heading, row, *_ = result.stdout.splitlines()
    assert heading.endswith("ms") and row.startswith("yolov5-mv3") and float(row.split()[-1]) > 0
    with pytest.raises(NoduleError, match="m2-bl-yolov4"):
        list_models(["yolov44"])
