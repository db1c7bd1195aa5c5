"""`export` and `predict` on a model that has really been trained, if only on a toy."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import openvino
import pytest
import torch
from msgspec.structs import replace
from pycocotools.coco import COCO

from nodule_data.converters.predictions.frame import predictions_frame
from nodule_data.converters.write import write_dataset
from nodule_data.dataset.options import ReadOptions
from nodule_data.dataset.pixels import load_image
from nodule_data.evaluation.evaluate import evaluate
from nodule_data.inference.card import ModelCard
from nodule_data.inference.exported_file import parse_artefact, read_artefact
from nodule_data.inference.inputs import prepare
from nodule_data.inference.predictor import output_arrays
from nodule_data.inference.runtimes import load_exported, start
from nodule_data.line.inspect import inspect
from nodule_data.runs.recipe import Recipe
from nodule_data.runs.run import Run
from nodule_data.system.findings import NoduleError
from nodule_data.train.export.export import export
from nodule_data.train.export.graphs import convert, trace, with_large_tiles
from nodule_data.train.models.table import build_network, model_spec
from nodule_data.train.torch_predictor import run_predictor
from nodule_data.train.train import train_model
from nodule_data.workflows.compare import compare
from nodule_data.workflows.predict import predict
from tests.inference.spots import Spots, encoded, plate, write_plates


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("export"), np.random.default_rng(0)
    for number in range(60):
        split = folder / "data" / ("train" if number < 40 else "val" if number < 54 else "test")
        split.mkdir(parents=True, exist_ok=True)
        pixels, shapes = random.integers(40, 90, (64, 64, 3), np.uint8), []
        for corner in random.permutation([(0, 0), (0, 32), (32, 0), (32, 32)])[: 1 + number % 3]:
            x, y = (corner + random.integers(10, 22, 2)).tolist()
            cv2.circle(pixels, (x, y), 8, (200, 220, 250), -1)
            shapes.append({"label": "瘤", "shape_type": "circle", "points": [[x, y], [x + 8, y]]})
        (split / f"{number}.png").write_bytes(encoded(pixels))
        (split / f"{number}.json").write_text(json.dumps({"imagePath": f"{number}.png", "shapes": shapes}))
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # steps this small only lose by sharing cores with other tests
    yield train_model(folder / "data", folder / "run", epochs=20, imgsz=64, settings={"pretrained": False})
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def exported(run):
    return export(run, run.folder.parent / "model.zip", grades=["1,2"])


def test_the_file_scores_as_its_checkpoint_and_counts_as_evaluation_does(run, exported):
    assert exported.checkpoint_map50 > 0.5
    assert exported.map50 == pytest.approx(exported.checkpoint_map50, abs=0.01)
    card = read_artefact(exported.file).card
    assert (card.classes, card.size, card.grades.good) == (("瘤",), 64, 1)
    val = run.dataset.subset("val")
    scored = evaluate(val, predict(exported.file, val), split="val", conf=card.class_conf)
    assert scored.summary()["recall"] == exported.recall > 0.5
    plates = inspect(exported.file, [sample.image for sample in val.samples]).plates
    assert [plate.count for plate in plates] == scored.images["predicted"].tolist()


@pytest.mark.parametrize("name", ["int8.onnx", "int8.zip"])
def test_int8_is_smaller_and_still_finds_the_discs(run, exported, tmp_path, name, capsys):
    result = export(run, tmp_path / name, int8=True, max_drop=10)
    loaded = read_artefact(tmp_path / name)
    assert (loaded.onnx is not None) == name.endswith(".onnx")
    constants = [op.get_data() for op in loaded.graph.get_ops() if op.get_type_name() == "Constant"]
    kernels = [weights.astype(int) for weights in constants if weights.dtype == np.int8 and weights.ndim == 4]
    largest = max(np.abs(kernel).max() for kernel in kernels if kernel.shape[1] > 1)  # of those that mix channels
    assert 2 * 255 * largest < 2**15  # without VNNI, a processor adds two products in 16 bits
    assert result.bytes == (tmp_path / name).stat().st_size < exported.bytes
    assert capsys.readouterr().out == ""  # stdout is for --json


@pytest.mark.parametrize("format", ["onnx", "openvino"])
def test_int8_calibrated_on_dim_images_takes_the_bytes_as_they_are(format):
    class Difference(torch.nn.Module):
        """Red less green, which stays within the calibrated range however bright the picture is."""

        def __init__(self):
            super().__init__()
            self.conv = torch.nn.Conv2d(3, 5, 1, bias=False)
            self.conv.weight.data[:] = torch.tensor([255.0, -255, 0]).view(3, 1, 1)

        def forward(self, images):
            return self.conv(images).flatten(2).transpose(1, 2)

    card, random = ModelCard(("a",), 64, 8), np.random.default_rng(0)
    pack = convert(trace(Difference(), card), format, [random.integers(0, 100, (1, 64, 64, 3), np.uint8)])
    bright = random.integers(200, 256, (1, 64, 64, 3), np.uint8)
    found = start(parse_artefact(pack(card), "model"), "model", "cpu").forward(bright)[0, :, 0]
    assert found == pytest.approx((bright[..., 0].astype(int) - bright[..., 1]).ravel(), abs=3)


def test_a_tiled_export_takes_a_large_picture_whole(run, tmp_path):
    shutil.copytree(run.folder, tiled := run.folder.with_name("tiled"))
    card = json.loads((tiled / "card.json").read_text(encoding="utf-8"))
    (tiled / "card.json").write_text(json.dumps(card | {"scale": 1.0, "overlap": 24}))
    predictor = load_exported(export(tiled, tmp_path / "model.zip").file)
    strip = np.hstack([load_image(sample) for sample in run.dataset.subset("val").samples[:6]])
    (whole,) = prepare(predictor.card, strip).inputs
    expected = output_arrays(run_predictor(run, "cpu").forward(whole[None]))[0]
    assert output_arrays(predictor.forward(whole[None]))[0] == pytest.approx(expected, abs=0.1)


def test_a_network_that_pools_its_whole_input_keeps_its_tiles():
    class Centred(Spots):
        def forward(self, images):
            return super().forward(images - images.mean((2, 3), keepdim=True))

    card = ModelCard(("a", "b"), 64, 8, scale=1.0)
    assert [with_large_tiles(card, trace(network, card)).size for network in (Spots(), Centred())] == [1536, 64]


def test_a_file_that_lost_accuracy_is_refused(run, tmp_path, monkeypatch):
    def mirrored(model, *_):  # in place of INT8: a graph that puts every box in the wrong place
        images = model.get_parameters()[0].output(0)
        readers = images.get_target_inputs()
        flipped = openvino.opset13.gather(images, np.arange(64)[::-1].copy(), 2)
        for reader in readers:
            reader.replace_source_output(flipped.output(0))
        return model

    monkeypatch.setattr("nodule_data.train.export.graphs.quantise", mirrored)
    with pytest.raises(NoduleError, match=r"points below the checkpoint.*--max-drop"):
        export(run, tmp_path / "model.zip", int8=True)
    assert not list(tmp_path.iterdir())


def test_the_export_reports_for_its_own_limits_and_has_the_run_s_thresholds(run, exported):
    # The val plates hold 1 to 3 defects: Good, Neutral and Poor by these limits, but all Good by 30,100.
    assert (exported.plates["good"], exported.plates["defective"]) == (4, 10)
    assert exported.grade_accuracy == evaluate(run, split="val", grades=["1,2"]).plates.figure("grade_accuracy")
    assert "Up to 1 defect is Good, up to 2 is Neutral" in exported.text()
    stored = Run.open(run.folder).card.class_conf
    assert stored == evaluate(run).thresholds == pytest.approx(exported.card.class_conf, abs=0.01)


def test_a_run_and_its_file_compare_on_data_without_the_images_that_they_learned_from(run, exported, tmp_path):
    for sample in run.dataset.samples:  # the same files in one folder, so that no split tells them apart
        for file in (Path(sample.image), Path(sample.image).with_suffix(".json")):
            shutil.copy(file, tmp_path)
    trained = run.dataset.splits["train"]
    for pair in ([run.folder, exported.file], [exported.file, exported.file]):
        comparison = compare(pair, data=tmp_path, grades="0,0")
        assert comparison.summary()["images"] == len(run.dataset.samples) - trained
        assert f"learned from them: {trained} images" in comparison.notes[0]
        assert comparison.evaluations[1].thresholds == pytest.approx(exported.card.class_conf, abs=0.01)
        assert comparison.changes.empty
    assert all(gate.passed for gate in comparison.gates.values())
    with pytest.raises(NoduleError, match=f"all {trained} images were used in training"):
        compare(pair, "train", data=run.dataset)


def test_a_model_that_finds_nothing_is_refused(run, tmp_path, monkeypatch):
    monkeypatch.setattr("nodule_data.train.export.export.predict_samples", lambda *_: predictions_frame([], [], []))
    with pytest.raises(NoduleError, match="finds none of the 29 defects"):
        export(run, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
    text = export(run, tmp_path / "model.onnx", max_drop=100, grades=["0,0"]).text()
    assert "Bad plates passed: 14 of 14" in text and "finds no defect" in text and "grades right" not in text


def test_export_replaces_only_its_own_files_and_only_when_asked(run, exported):
    with pytest.raises(NoduleError, match="--overwrite"):
        export(run, exported.file)
    with pytest.raises(NoduleError, match="never replaced"):
        export(run, run.folder / "run.json", overwrite=True)


@pytest.mark.parametrize("model", ["yolov5-mv3-biformer", "yolo26n"])
def test_attention_and_stock_models_export_for_any_size(model):
    """`trace` itself compares the graph with the network. benchmarks/exports.py goes through every model."""
    torch.manual_seed(0)
    network = build_network(model_spec(Recipe(model=model)), 2).fuse()
    card = ModelCard(("a", "b"), 160, network.stride)
    loaded = parse_artefact(convert(trace(network, card), "onnx")(card), model)
    assert loaded.graph.input().get_partial_shape().is_dynamic


def test_a_run_predicts_a_coco_split_with_that_files_ids(run, tmp_path):
    write_dataset(run.dataset, tmp_path / "coco", "coco")
    frame = predict(run.folder, tmp_path / "coco", tmp_path / "test.json", split="test", conf=None)
    truth = COCO(tmp_path / "coco" / "annotations" / "instances_test.json")
    results = truth.loadRes(str(tmp_path / "test.json")).anns.values()
    assert len(results) == len(frame) > 0
    assert all(row["file_name"].endswith(truth.imgs[row["image_id"]]["file_name"]) for row in results)
    assert {truth.cats[row["category_id"]]["name"] for row in results} == {"瘤"}


def test_predict_names_images_below_their_folder_and_stops_at_a_bad_one(spot_model, tmp_path):
    plates, out = tmp_path / "plates", tmp_path / "found.json"
    write_plates(plates / "a", [1])
    write_plates(plates / "b", [2])
    (plates / "cut.png").write_bytes(encoded(plate(3))[:99])
    with pytest.raises(NoduleError, match="--skip-bad") as stopped:
        predict(spot_model, plates, out)
    assert [finding.file for finding in stopped.value.findings] == ["cut.png"]
    assert not out.exists()
    predict(spot_model, plates, out, options=ReadOptions(skip_bad=True))
    rows = json.loads(out.read_bytes())
    assert [row["file_name"] for row in rows] == ["a/000.png", "b/000.png", "b/000.png"]
    assert rows[0]["bbox"] == [0, 0, 24, 24]
    with pytest.raises(NoduleError, match="--overwrite"):
        predict(spot_model, plates / "a", out)
    out.write_text('{"images": []}')
    with pytest.raises(NoduleError, match="never replaced"):
        predict(spot_model, plates / "a", out, overwrite=True)


def test_a_model_that_is_worse_in_large_tiles_keeps_its_own(run, tmp_path, monkeypatch):
    monkeypatch.setattr("nodule_data.train.export.graphs.with_large_tiles", lambda card, _: replace(card, size=8))
    assert export(run, tmp_path / "model.zip").card.size == 64
