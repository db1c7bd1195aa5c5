import logging

import cv2
import numpy as np
import pytest
import torch
from msgspec.structs import replace

from nodule_data.dataset.geometry import shape_bounds
from nodule_data.dataset.model import Box, Dataset, Origin, Sample, Shape
from nodule_data.dataset.rasters import filled
from nodule_data.inference.card import ModelCard
from nodule_data.inference.exported_file import parse_artefact
from nodule_data.inference.runtimes import OnnxForward, start
from nodule_data.inference.samples import sample_predictions
from nodule_data.runs.recipe import Recipe
from nodule_data.system.findings import NoduleError
from nodule_data.train.checkpoint import load_card, load_network
from nodule_data.train.cuda_graphs import PADDING
from nodule_data.train.export.export import export
from nodule_data.train.export.graphs import convert, trace
from nodule_data.train.export.int8 import calibration_inputs
from nodule_data.train.fit.batches import Feed
from nodule_data.train.fit.outline_targets import learns_outlines
from nodule_data.train.outline_head import UNKNOWN, OutlineHead
from nodule_data.train.spec import Spec
from nodule_data.train.torch_predictor import run_predictor, torch_forward


def wedges(folder, count, size=(64, 64), side=28):
    """Synthetic pictures that each show one bright triangle."""
    random, samples = np.random.default_rng(0), []
    for index in range(count):
        x, y = random.integers(2, np.subtract(size, side + 2)).tolist()
        corners = [(x, y), (x + side, y), (x + side, y + side), (x, y + side)]
        del corners[index % 4]
        shape = Shape("polygon", tuple(corners))
        box, pixels = Box("wedge", shape_bounds(shape), shapes=(shape,)), np.zeros(size[::-1], np.uint8)
        pixels += random.integers(0, 20, pixels.shape, np.uint8)
        window, inside = filled(box, *size)
        pixels[window][inside] = 255
        cv2.imwrite(str(path := folder / f"{index}.png"), pixels)
        split = "val" if index >= 0.8 * count else "train"
        samples.append(Sample(path.name, str(path), *size, Origin(str(folder), path.name, "labelme"), (box,), split))
    return Dataset(tuple(samples), ("wedge",))


def without_outlines(dataset, every=1):
    plain = [replace(s, boxes=tuple(replace(box, shapes=()) for box in s.boxes)) for s in dataset.samples]
    return replace(dataset, samples=tuple(s if i % every else plain[i] for i, s in enumerate(dataset.samples)))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return wedges(tmp_path_factory.mktemp("wedges"), 20)


@pytest.fixture(scope="module")
def learned(data, quick, tmp_path_factory):
    """A quarter of the labels are plain boxes."""
    settings = {"epochs": None, "steps": 150, "batch": 8, "strides": (8, 16), "mosaic": 0, "amp": False, "lr": 0.01}
    return quick(tmp_path_factory.mktemp("runs") / "run", without_outlines(data, 4), **settings)


def area_shares(predictor, data):
    """Each wedge's predicted area over its true one. Its box would give 2."""
    found = sample_predictions(predictor, data.subset("val").samples, conf=0.05)
    return [prediction.instances.areas[0] / (28 * 28 / 2) for prediction in found]


@pytest.mark.parametrize(
    ("size", "side", "input_size"), [((200, 120), 90, 200), ((400, 240), 60, 200), ((60, 50), 20, 160)]
)
def test_each_point_is_asked_for_what_the_window_shows_there(tmp_path, size, side, input_size):
    card = ModelCard(("other", "wedge"), input_size, outlines=True)
    feed = Feed(wedges(tmp_path, 4, size, side).samples, card, Recipe(crop=96, turns=True, blur=0), memory=10**7)
    pixels, _, targets = feed.batch(0, 24)
    head = OutlineHead(8, 8, 2)
    shown = torch.nn.functional.avg_pool2d(torch.from_numpy(pixels[:, None, ..., 0]) / 255 - 0.5, 2)
    maps = torch.nn.functional.pixel_unshuffle(torch.cat([-shown, shown], 1) * 10, 4).permute(0, 2, 3, 1)
    boxes, outlines = torch.from_numpy(targets).split([6, targets.shape[1] - 6], 1)
    loss = head.loss(maps, boxes, outlines)
    assert loss < 0.2 * head.loss(torch.zeros_like(maps), boxes, outlines)
    for axis in (0, 1):
        for shift in (-1, 1):
            moved = torch.nn.functional.pixel_unshuffle(torch.cat([-shown, shown], 1).roll(shift, 2 + axis) * 10, 4)
            assert loss < head.loss(moved.permute(0, 2, 3, 1), boxes, outlines)

    padding = torch.tensor([[*PADDING, *[UNKNOWN] * outlines.shape[1]]] * 3)
    padded = torch.cat([torch.from_numpy(targets), padding])
    assert head.loss(maps, padded[:, :6], padded[:, 6:]) == pytest.approx(loss)
    assert head.loss(maps, boxes[:0], outlines[:0]) == 0


def test_outlines_change_nothing_else_in_a_batch_and_a_plain_box_teaches_no_outline(data):
    samples = without_outlines(data).samples
    plain, outlined = (
        Feed(samples, ModelCard(("wedge",), 64, outlines=on), Recipe()).batch(0, 8) for on in (False, True)
    )
    assert np.array_equal(plain.pixels, outlined.pixels) and np.array_equal(plain.targets, outlined.targets[:, :6])
    assert (outlined.targets[:, 10:] == UNKNOWN).all()


@pytest.mark.parametrize(
    ("every", "setting", "before", "expected"),
    [
        (4, None, False, True),
        (2, None, False, False),
        (2, None, True, True),
        (2, True, False, True),
        (4, False, True, False),
        (1, None, True, False),
    ],
)
def test_outlines_are_learned_when_most_labels_have_them(data, every, setting, before, expected):
    assert learns_outlines(Recipe(outlines=setting), Spec(), without_outlines(data, every), before) is expected


def test_what_cannot_learn_outlines_says_so(data, caplog):
    with caplog.at_level(logging.INFO, "nodule_data"):
        assert not learns_outlines(Recipe(), Spec(stock="yolo11n"), data, False)
    assert "a stock model gives only boxes" in caplog.text
    with pytest.raises(NoduleError, match="stock model"):
        learns_outlines(Recipe(outlines=True), Spec(stock="yolo11n"), data, False)
    with pytest.raises(NoduleError, match="no label in train has one"):
        learns_outlines(Recipe(outlines=True), Spec(), without_outlines(data), False)


def test_a_mixed_set_teaches_outlines(learned, data):
    assert area_shares(run_predictor(learned, "cpu"), data) == pytest.approx([1] * 4, abs=0.25)


def test_training_on_with_another_class_keeps_the_outlines_of_the_first(learned, data, quick, tmp_path):
    more = replace(without_outlines(data, 2), classes=("wedge", "pit"))
    run = quick(tmp_path / "run", more, start=learned, strides=(8, 16), epochs=None, steps=1, lr=1e-9)
    before, after = (load_network(one)[0].outlines.points.weight for one in (learned, run))
    torch.testing.assert_close(after[: len(before)], before, atol=1e-4, rtol=0)
    assert (load_card(learned).box_classes, load_card(run).box_classes) == ((), ("pit",))


def test_the_setting_turns_them_off(learned, data, quick, tmp_path):
    run = quick(tmp_path / "run", data, start=learned, strides=(8, 16), epochs=1, outlines=False)
    assert not load_card(run).outlines and load_network(run)[0].outlines is None
    assert run_predictor(run, "cpu").detect(np.zeros((64, 64, 3), np.uint8)).outlines is None


@pytest.mark.parametrize("format", ["onnx", "openvino"])
def test_an_int8_export_carries_them(learned, data, format):
    network, card = load_network(learned)
    file = convert(trace(network, card), format, calibration_inputs(card, data.samples[:8]))
    exported = start(parse_artefact(file(card), "model"), "model", "cpu")
    assert area_shares(exported, data) == pytest.approx(area_shares(run_predictor(learned, "cpu"), data), abs=0.1)
    with pytest.raises(NoduleError, match="does not give the outputs"):
        parse_artefact(file(replace(card, outlines=False)), "model")
    if format == "onnx":
        images = np.zeros((1, 32, 96, 3), np.uint8)
        shapes = [
            [array.shape for array in forward(images)]
            for forward in (OnnxForward(file(card), "CPUExecutionProvider"), torch_forward(network))
        ]
        assert shapes[0] == shapes[1]


def test_an_export_that_spoils_only_the_outlines_is_refused(learned, tmp_path, monkeypatch):
    exported = export(learned, tmp_path / "good.onnx")
    assert exported.mask_map50 == pytest.approx(exported.checkpoint_mask_map50, abs=0.01) and exported.mask_map50 > 0.9
    assert "Mask mAP@0.5" in exported.text()

    def spoiled(network, card):
        network.outlines.points.weight.data *= -1
        return trace(network, card)

    monkeypatch.setattr("nodule_data.train.export.graphs.trace", spoiled)
    with pytest.raises(NoduleError, match=r"not written. It scores 0.\d+ mask mAP@0.5"):
        export(learned, tmp_path / "bad.onnx")


def test_only_cells_outside_the_boxes_of_their_class_are_learned_as_background():
    maps = torch.zeros(2, 4, 6, 2 * 16, requires_grad=True)
    OutlineHead(8, 8, 2).background_loss(maps, torch.tensor([(1, 1, 9, 8, 25, 16), PADDING])).backward()
    spared = maps.grad.unflatten(3, (2, 16)).sum(4) == 0
    assert spared.nonzero().tolist() == [[1, 1, column, 1] for column in (1, 2, 3)]
