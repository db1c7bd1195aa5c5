"""What is suggested: the views of a photograph, the threshold, and how many photographs a lesson looks at."""

import cv2
import numpy as np
import pytest
import shapely

from nodule_data import Box, Run, label
from nodule_data.annotation.suggestions import Suggestion
from nodule_data.inference.card import ModelCard
from nodule_data.inference.predictor import Predictor
from nodule_data.workflows.label import prelabels
from nodule_data.workflows.label.learner import load_forecast
from nodule_data.workflows.label.threshold import UNTRIED, cheapest, with_trial
from nodule_data.workflows.label.views import ALL_VIEWS, ONE_VIEW, detect_in_views
from nodule_data.workflows.label.work import Work
from tests.inference.red_marks import CLASSES, painted, see_red
from tests.workflows.label.person import QUICK, finish_all, photographs


def bright_spots(images):
    """A network that finds every white spot, and also always a defect in its input's corner."""
    _, _, stats, _ = cv2.connectedComponentsWithStats((images[0, ..., 0] > 200).astype(np.uint8))
    rows = [(x, y, x + width, y + height, 0.8) for x, y, width, height, _ in stats[1:]]
    return np.array([[*rows, (2, 2, 14, 14, 0.6)]], np.float32)


@pytest.mark.parametrize("card", [ModelCard(("pit",), 192), ModelCard(("pit",), 512, scale=0.5)])
def test_views_agree_on_a_defect_and_outvote_what_only_one_sees(card):
    pixels, spot = np.zeros((256, 384, 3), np.uint8), (240, 64, 304, 96)
    pixels[spot[1] : spot[3], spot[0] : spot[2]] = 255
    one, four = (detect_in_views(Predictor(card, bright_spots), pixels, (384, 256), v) for v in (ONE_VIEW, ALL_VIEWS))
    assert one.scores == pytest.approx([0.8, 0.6])
    assert four.scores == pytest.approx([0.8, 0.15, 0.15, 0.15, 0.15])
    assert four.xyxy[0] == pytest.approx(spot, abs=1.5)


@pytest.mark.parametrize(("right", "wrong"), [(0.27, 0.22), (0.9, 0.65)])
def test_the_threshold_moves_to_where_finished_images_would_have_cost_least(right, wrong):
    def threshold(count):
        true = [Box("pit", (20 * place, 0, 20 * place + 10, 10)) for place in range(count)]
        found = [Suggestion("missing", "pit", box.xyxy, right) for box in true]
        found += [Suggestion("missing", "pit", (box.xyxy[0], 50, box.xyxy[2], 60), wrong) for box in true]
        return cheapest(with_trial(UNTRIED, [(found, true)]))

    assert wrong < threshold(20) <= right
    assert threshold(1) == cheapest(UNTRIED)  # one box is too little to go by


def test_on_large_photographs_a_lesson_looks_at_few_but_enough_for_the_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(prelabels, "_PIXELS", 0)
    photos, work = tmp_path / "photos", tmp_path / "work"
    truth = photographs(photos, 8)
    finish_all(label(photos, work, app=False, settings=QUICK), truth)
    result = label(photos, work, app=False, batch=2, settings=QUICK)
    assert len(result.files) == len(load_forecast(Work(work)).suggestions) == 2 and not result.findings
    model = Run.open(result.run).model_name
    result = label(photos, work, app=False, batch=7, settings=QUICK)
    assert len(result.files) == 7 and Run.open(result.run).model_name == model


def test_scratches_side_by_side_are_each_suggested():
    lines = shapely.MultiLineString([[(40 + shift, 40), (220 + shift, 220)] for shift in (0, 40)])
    predictor = Predictor(ModelCard(CLASSES, 384, outlines=True), see_red)
    found = detect_in_views(predictor, painted(lines.buffer(2), 384, 384), (384, 384), ALL_VIEWS)
    assert found.scores == pytest.approx([0.9, 0.9])
