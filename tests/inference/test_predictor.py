import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import batched_nms, box_iou

from nodule_data.dataset.windows import snug_windows, tile_windows
from nodule_data.inference.boxes import PEER_SHARE, SAME_BOX, Detections, suppress
from nodule_data.inference.card import ModelCard
from nodule_data.inference.inputs import prepare
from nodule_data.inference.predictor import Predictor
from nodule_data.system.findings import NoduleError

seeds = st.integers(0, 10_000)


def outline_red(images):
    """A perfect network: one candidate for each red patch, as much of it as the input shows."""
    output = np.zeros((len(images), 400, 5), np.float32)
    for rows, image in zip(output, images, strict=True):
        x, y, w, h, _ = cv2.connectedComponentsWithStats((image[..., 0] > 127).astype(np.uint8))[2][1:].T
        rows[: len(x)] = np.stack([x, y, x + w, y + h, np.full(len(x), 0.9)], 1)
    return output


def painted(width, height, boxes):
    pixels = np.zeros((height, width, 3), np.uint8)
    for x0, y0, x1, y1 in boxes:
        pixels[y0:y1, x0:x1, 0] = 255
    return pixels


def crowd(seed, count=300):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 100, (count, 2))
    xyxy = np.hstack([corners, corners + random.uniform(10, 28, (count, 2))]).astype(np.float32)
    return Detections(xyxy, random.uniform(0.01, 1, count).astype(np.float32), random.integers(0, 2, count))


@given(st.integers(1, 3000), st.integers(1, 700), st.integers(32, 640), st.floats(0, 0.5))
def test_windows_cover_the_image_and_overlap_enough(width, height, size, share):
    overlap = int(size * share)
    windows = tile_windows(width, height, size, overlap)
    assert {(w.width, w.height) for w in windows} == {(min(size, width), min(size, height))}
    for starts, length in ((sorted({w.x for w in windows}), width), (sorted({w.y for w in windows}), height)):
        assert (starts[0], starts[-1]) == (0, max(length - size, 0))
        assert all(step <= size - overlap for step in np.diff(starts))


@given(st.integers(1, 9000), st.integers(32, 1536), st.floats(0, 0.5), st.sampled_from([1, 8, 32]))
def test_snug_windows_cover_as_well_with_no_step_to_spare(width, size, share, step):
    overlap = int(size * share)
    windows = snug_windows(width, 20, size, overlap, step)
    ((side, height),), count = {(w.width, w.height) for w in windows}, len(windows)
    assert (count, height) == (len(tile_windows(width, 20, size, overlap)), 20)
    assert side <= size
    assert (windows[0].x, windows[-1].x + side) == (0, width)
    assert all(apart <= side - overlap for apart in np.diff([w.x for w in windows]))
    assert side == min(size, width, 640) or count * (side - step) - (count - 1) * overlap < width
    assert size > 640 or windows == tile_windows(width, 20, size, overlap)


def test_an_overlap_as_large_as_the_tile_is_refused():
    with pytest.raises(NoduleError, match="from 0 to 63"):
        tile_windows(500, 500, 64, 64)


@given(seeds, st.floats(0.1, 0.9), st.booleans())
def test_nms_agrees_with_torchvision(seed, iou, agnostic):
    found = crowd(seed)
    xyxy, scores, labels = map(torch.from_numpy, found)
    expected = batched_nms(xyxy, scores, labels * (not agnostic), iou).numpy()
    assert np.array_equal(suppress(found, 0, iou, agnostic, None).xyxy, found.xyxy[expected])


@given(seeds, st.sampled_from([0.3, 0.5, 0.75]))
def test_voting_agrees_with_comparing_every_pair(seed, vote):
    found = crowd(seed)
    kept = suppress(found, 0.3, 0.5, False, None)
    weights = found.scores * (
        (box_iou(torch.from_numpy(kept.xyxy), torch.from_numpy(found.xyxy)).numpy() >= vote)
        & (kept.labels[:, None] == found.labels)
        & (found.scores >= kept.scores[:, None] * PEER_SHARE)
    )
    expected = weights @ found.xyxy / weights.sum(1, keepdims=True)
    apart = suppress(Detections(expected, kept.scores, kept.labels), 0.3, SAME_BOX, False, None)
    assert suppress(found, 0.3, 0.5, False, vote).xyxy == pytest.approx(apart.xyxy, abs=1e-3)


@given(seeds, st.floats(0.05, 0.95), st.sampled_from([None, 1.0]))
def test_the_line_finds_what_scoring_finds_above_the_same_threshold(seed, conf, scale):
    def forward(images):
        xyxy, scores, labels = crowd(seed + int(images[0, 0, 0, 0]))
        return np.hstack([xyxy, np.eye(2, dtype=np.float32)[labels] * scores[:, None]])[None]

    predictor = Predictor(ModelCard(("a", "b"), 128, scale=scale, overlap=40, vote=0.6), forward)
    pixels = np.random.default_rng(seed).integers(0, 256, (128, 300, 3), np.uint8)
    scored, line = predictor.detect(pixels, conf=0.001), predictor.detect(pixels, conf=conf)
    assert line.xyxy == pytest.approx(scored.xyxy[scored.scores >= conf], abs=1e-3)


@pytest.mark.parametrize(("score", "expected"), [(0.9, 6400), (0.02, 6400), (0.01, 500)])
def test_no_cap_drops_detections_but_noise_is_bounded(score, expected):
    corners = np.mgrid[0:640:8, 0:640:8].reshape(2, -1).T
    output = np.hstack([corners, corners + 6, np.full((6400, 1), score)]).astype(np.float32)[None]
    found = Predictor(ModelCard(("a",), 640), lambda _: output).detect(painted(640, 640, []), conf=0.001)
    assert len(found.scores) == expected


def test_inputs_are_rectangular_and_boxes_come_back_in_the_original():
    card, box = ModelCard(("a",), 320), (400, 100, 600, 200)
    pixels = painted(1280, 300, [box])
    assert prepare(card, pixels).inputs[0].shape == (96, 320, 3)
    assert Predictor(card, outline_red).detect(pixels).xyxy.tolist() == [list(box)]
    assert Predictor(card, outline_red).detect(pixels[::2, ::2], (1280, 300)).xyxy.tolist() == [list(box)]


@given(seeds, st.integers(16, 64), st.sampled_from([24, 60, 200]))
def test_each_defect_is_found_once_and_whole_wherever_the_seams_fall(seed, overlap, longest):
    random = np.random.default_rng(seed)
    width, height = random.integers(230, 500, 2).tolist()
    boxes, taken = [], np.zeros((height, width), bool)
    for _ in range(80):
        w, h = random.integers(6, longest, 2).tolist()
        x, y = int(random.integers(0, width - w)), int(random.integers(0, height - h))
        if not taken[max(y - 2, 0) : y + h + 2, max(x - 2, 0) : x + w + 2].any():
            taken[y : y + h, x : x + w] = True
            boxes.append([x, y, x + w, y + h])
    predictor = Predictor(ModelCard(("a",), 128, scale=1.0, overlap=overlap), outline_red, batch=3)
    assert sorted(predictor.detect(painted(width, height, boxes)).xyxy.round().tolist()) == sorted(boxes)


@pytest.mark.parametrize("lanes", [1, 2])
def test_batches_keep_order_across_shapes(lanes):
    card = ModelCard(("a",), 64)
    sizes = [(64, 64), (64, 64), (64, 64), (64, 20), (64, 64)]
    images = [painted(*size, [(4 * n, 2, 4 * n + 2, 9) for n in range(count)]) for count, size in enumerate(sizes)]
    found = Predictor(card, outline_red, 2, lanes).predict_all(prepare(card, image) for image in images)
    assert [len(one.instances.scores) for one in found] == [0, 1, 2, 3, 4]


def test_each_class_has_its_own_threshold_until_one_is_given():
    output = np.array([[[0, 0, 9, 9, 0.5, 0], [20, 20, 29, 29, 0, 0.5]]], np.float32)
    card = ModelCard(("a", "b"), 32, conf=0.3, class_conf={"a": 0.6})
    prediction = Predictor(card, lambda _: output).predict(painted(32, 32, []), lowest=0.1)
    assert prediction.instances.labels.tolist() == [1]
    assert len(prediction.select(conf=0.4).labels) == 2
    assert len(prediction.select(conf=0.7).labels) == 0


def test_voting_does_not_move_two_boxes_onto_one_defect():
    # The ends overlap too little to suppress each other, and the weaker boxes between them draw both to the middle.
    xyxy = np.array([[x, 0, x + 20, 20] for x in (0, 8, 4, 4, 4, 4)], np.float32)
    found = Detections(xyxy, np.array([0.9, 0.8, 0.7, 0.7, 0.7, 0.7], np.float32), np.zeros(6, int))
    assert len(suppress(found, 0.5, 0.5, False, None).scores) == 2
    assert len(suppress(found, 0.5, 0.5, False, 0.5).scores) == 1


def test_a_network_that_gives_nan_is_an_error_and_not_a_clean_plate():
    predictor = Predictor(ModelCard(("a",), 32), lambda _: np.full((1, 4, 5), np.nan, np.float32))
    with pytest.raises(NoduleError, match="not a number"):
        predictor.detect(painted(32, 32, []))
