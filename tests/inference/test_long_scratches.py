import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from shapely.ops import substring

from nodule_data.inference.card import ModelCard
from nodule_data.inference.predictor import Predictor
from tests.inference.red_marks import CLASSES, painted, red_maps

CARD = ModelCard(CLASSES, 320, outlines=True, conf=0.5)
LINE = shapely.LineString([(20, 100), (300, 140)])


def stroke(line):
    return line.buffer(2, cap_style="flat")


def piece(line, start, end, score):
    """A candidate of class b on a stretch of `line`."""
    return (*stroke(substring(line, start, end, normalized=True)).bounds, 0, score)


def predict(marks, candidates, conf=None):
    predictor = Predictor(CARD, lambda images: (np.array([candidates], np.float32), red_maps(images)))
    return predictor.predict(painted(shapely.union_all(marks), 320, 320), conf=conf)


@given(st.floats(0, np.pi), st.floats(-0.3, 0.3), st.floats(0, 0.75))
def test_one_weak_piece_gives_the_whole_scratch(angle, bend, start):
    along = np.linspace(-0.5, 0.5, 20)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    line = shapely.LineString(160 + 280 * np.column_stack([along, bend * along**2]) @ turn)
    found = predict([stroke(line)], [piece(line, start, start + 0.25, 0.15)]).instances
    assert found.lengths == pytest.approx([280], abs=16)
    assert found.areas == pytest.approx([stroke(line).area], rel=0.25)
    assert shapely.box(*found.xyxy[0]).covers(shapely.MultiPoint(np.concatenate(found.outlines[0])))


def test_pieces_count_once_at_every_threshold():
    pieces = [piece(LINE, 0, 0.3, 0.6), piece(LINE, 0.7, 1, 0.55), piece(LINE, 0.35, 0.6, 0.02)]
    first, *others = (predict([stroke(LINE)], pieces, conf).instances for conf in (0.001, 0.3, 0.7))
    assert first.lengths == pytest.approx([LINE.length], abs=8)
    assert all(np.array_equal(found.xyxy, first.xyxy) and found.scores == first.scores for found in others)


def test_a_piece_of_a_scratch_that_was_found_whole_adds_nothing():
    found = predict([stroke(LINE)], [piece(LINE, 0, 1, 0.7), piece(LINE, 0, 0.3, 0.2)]).instances
    assert found.scores == pytest.approx([0.7])


def test_a_faint_box_is_not_followed_and_a_weak_whole_one_stays_weak():
    for candidate in (piece(LINE, 0, 0.3, 0.04), piece(LINE, 0, 1, 0.3)):
        assert not len(predict([stroke(LINE)], [candidate]).instances.scores)


def test_scratches_that_cross_stay_two():
    other = shapely.LineString([(150, 20), (190, 220)])
    found = predict([stroke(LINE), stroke(other)], [piece(LINE, 0, 0.3, 0.4), piece(other, 0, 0.3, 0.3)]).instances
    assert sorted(found.lengths) == pytest.approx([other.length, LINE.length], abs=8)


@pytest.mark.parametrize(
    "beyond",
    [stroke(substring(LINE, 0.4, 1, normalized=True)), shapely.box(100, 40, 300, 200)],
    ids=["another scratch after a gap", "a patch"],
)
def test_a_scratch_does_not_grow_into(beyond):
    short = substring(LINE, 0, 0.3, normalized=True)
    found = predict([stroke(short), beyond], [piece(short, 0, 1, 0.8)]).instances
    assert found.lengths == pytest.approx([short.length], abs=3)


def test_scratches_that_share_a_box_are_parted():
    lines = [shapely.LineString([(40 + shift, 40), (220 + shift, 220)]) for shift in (0, 25, 50)]
    found = predict([stroke(line) for line in lines], [piece(lines[1], 0, 1, 0.9)]).instances
    assert found.lengths == pytest.approx([lines[0].length] * 3, abs=12)


def test_a_bend_is_followed_and_a_ring_ends():
    bent, ring = shapely.LineString([(20, 40), (160, 40), (230, 161)]), shapely.Point(160, 160).buffer(100).exterior
    assert predict([stroke(bent)], [piece(bent, 0, 0.3, 0.3)]).instances.lengths == pytest.approx([242], abs=8)
    assert predict([stroke(ring)], [piece(ring, 0, 0.1, 0.3)]).instances.lengths == pytest.approx([204], abs=4)


def test_nodules_that_touch_stay_apart():
    nodules = [shapely.Point(x, 50).buffer(10) for x in range(20, 300, 18)]
    found = predict(nodules, [(*nodule.bounds, 0, 0.8) for nodule in nodules]).instances
    assert len(found.scores) == len(nodules) and found.lengths.max() < 25
