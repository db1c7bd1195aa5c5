import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from nodule_data.dataset.model import Box, Origin, Sample
from nodule_data.inference.card import ModelCard
from nodule_data.runs.recipe import Recipe
from nodule_data.train.fit.batches import Feed, batches


def painted(folder, name, boxes, size=(240, 160)):
    """A black image whose boxes are pure red."""
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    for x0, y0, x1, y1 in boxes:
        pixels[y0:y1, x0:x1, 2] = 255
    cv2.imwrite(str(folder / name), pixels)
    drawn = tuple(Box("a", box) for box in boxes)
    return Sample(name, str(folder / name), *size, Origin(str(folder), name, "voc"), drawn, "train", codec="PNG")


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("painted")
    return [
        painted(folder, "wide.png", [(20, 30, 60, 50), (150, 90, 170, 150)]),
        painted(folder, "tall.png", [(30, 100, 90, 130)], (160, 240)),
        painted(folder, "good.png", []),
    ]


@given(
    seed=st.integers(0, 1000),
    size=st.sampled_from([128, 240, 320]),
    crop=st.sampled_from([96, 320]),
    mosaic=st.sampled_from([0, 1]),
    turns=st.booleans(),
)
def test_boxes_move_with_the_pixels(samples, seed, size, crop, mosaic, turns):
    feed = Feed(
        samples, ModelCard(("a",), size), Recipe(seed=seed, crop=crop, mosaic=mosaic, turns=turns, blur=0), memory=10**7
    )
    pixels, _, targets = feed.batch(0, 6)
    assert (np.diff(targets[:, 0]) >= 0).all()
    red = (pixels[..., 0].astype(float) - pixels[..., 1]) / 255
    for window, _, x0, y0, x1, y1 in targets.tolist():
        inside = red[int(window), round(y0) + 1 : round(y1) - 1, round(x0) + 1 : round(x1) - 1]
        assert inside.mean() > 0.98
        if not mosaic:  # the red ends where the box does, to a fraction of a pixel
            around = red[int(window), max(int(y0) - 2, 0) : int(y1) + 3, max(int(x0) - 2, 0) : int(x1) + 3]
            assert around.sum() == pytest.approx((x1 - x0) * (y1 - y0), abs=x1 - x0 + y1 - y0)


def test_a_crowd_is_not_shown_as_background_but_a_defect_inside_it_is_learned(tmp_path):
    sample = painted(tmp_path, "crowd.png", [(40, 40, 200, 120)])
    boxes = Box("a", (40, 40, 200, 120), crowd=True), Box("a", (100, 60, 120, 80))
    recipe = Recipe(mosaic=0, zoom=0, blur=0)
    pixels, _, targets = Feed([replace(sample, boxes=boxes)], ModelCard(("a",), 240), recipe).batch(0, 4)
    red = (pixels[..., 0].astype(float) - pixels[..., 1]) / 255
    assert red.sum(axis=(1, 2)) == pytest.approx([400] * 4, rel=0.05)
    assert (targets[:, 4:] - targets[:, 2:4]) == pytest.approx(np.full((4, 2), 20))


def test_some_windows_are_blurred_and_some_dimmed(samples):
    def batch(**settings):
        recipe = Recipe(mosaic=0, light=0, **settings)
        return Feed(samples[:1], ModelCard(("a",), 240), recipe, memory=10**7).batch(0, 100)

    plain, spoiled = batch(blur=0, dim=0), batch(blur=0.3, dim=0.3)
    assert np.array_equal(plain.targets, spoiled.targets)
    assert 15 < (plain.pixels != spoiled.pixels).any(axis=(1, 2, 3)).sum() < 45
    lamp = spoiled.light[:, 0] / plain.light[:, 0]
    assert 15 < (lamp < 1).sum() < 45 and lamp.min() >= 0.5


def test_pinholes_and_hairlines_are_kept(tmp_path):
    sample = painted(tmp_path, "fine.png", [(100, 60, 101, 61), (40, 100, 200, 101)])
    targets = Feed([sample], ModelCard(("a",), 256), Recipe(mosaic=0, zoom=0.2)).batch(0, 8).targets
    assert np.bincount(targets[:, 0].astype(int)).tolist() == [2] * 8


def test_good_images_are_seen_as_often_as_their_weight_says(samples):
    def share_without_boxes(sampling):
        batch = Feed(samples, ModelCard(("a",), 64), Recipe(zoom=0, mosaic=0), sampling, 10**7).batch(0, 300)
        return 1 - len(set(batch.targets[:, 0])) / 300

    assert share_without_boxes(None) == pytest.approx(1 / 3)
    assert share_without_boxes({"good.png": 8}) == pytest.approx(0.8, abs=0.05)


def test_a_rare_class_is_shown_more_often_than_its_share(tmp_path):
    nodules = [(x, y, x + 8, y + 8) for x in range(20, 900, 100) for y in range(20, 900, 100)]
    common = painted(tmp_path, "common.png", nodules, (960, 960))
    cracked = replace(common, name="cracked.png", boxes=(*common.boxes, Box("crack", (450, 450, 490, 490))))

    def cracks_seen(label):
        plates = [*[common] * 99, replace(cracked, boxes=(*common.boxes, replace(cracked.boxes[-1], label=label)))]
        feed = Feed(plates, ModelCard(("a", "crack"), 960), Recipe(crop=64, mosaic=0, zoom=0), memory=10**9)
        targets = feed.batch(0, 4000).targets
        return ((targets[:, 4:] - targets[:, 2:4]).min(axis=1) > 10).sum()

    assert cracks_seen("crack") > 10 * max(cracks_seen("a"), 1)


def test_a_batch_does_not_depend_on_threads_or_on_the_cache(samples):
    cached, uncached = (Feed(samples, ModelCard(("a",), 128), Recipe(), memory=memory) for memory in (10**7, 0))
    for _, ahead, plain in zip(range(4), batches(cached, 0, 2, 2, 2), batches(uncached, 0, 2, 2, 0), strict=False):
        assert all(np.array_equal(a, b) for a, b in zip(ahead, plain, strict=True))


def test_calm_windows_show_one_image_near_its_own_size(samples):
    feed = Feed(samples[1:2], ModelCard(("a",), 240), Recipe(mosaic=1, zoom=0.9))
    busy, calm = (one.batch(0, 32).targets for one in (feed, feed.calmed()))
    assert len(busy) > len(calm) == 32
    assert calm[:, 4] - calm[:, 2] == pytest.approx([60] * 32, rel=0.2)
