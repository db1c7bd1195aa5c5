"""The table of what accepting does."""

import pytest

from nodule_data.annotation.acceptance import Accepted, accept
from nodule_data.dataset.model import Box, Shape

HERE, NEAR, FAR = (10, 10, 30, 30), (18, 10, 38, 30), (60, 60, 80, 80)
CASES = {
    "missing": ([Accepted("missing", "pit", FAR)], [("pit", HERE), ("pit", FAR)]),
    "missing, but labelled": ([Accepted("missing", "pit", (11, 10, 30, 30))], [("pit", HERE)]),
    "missing, twice": ([Accepted("missing", "pit", FAR)] * 2, [("pit", HERE), ("pit", FAR)]),
    "badly placed": ([Accepted("badly_placed", "pit", NEAR, "a")], [("pit", NEAR)]),
    "badly placed, named": ([Accepted("badly_placed", "dent", NEAR, "a", True)], [("dent", NEAR)]),
    "one label round two defects": (
        [Accepted("badly_placed", "pit", (10, 10, 20, 30), "a"), Accepted("badly_placed", "pit", NEAR, "a")],
        [("pit", (10, 10, 20, 30)), ("pit", NEAR)],
    ),
    "wrong class": ([Accepted("wrong_class", "dent", NEAR, "a")], [("dent", HERE)]),
    "spurious": ([Accepted("spurious", "pit", HERE, "a")], []),
    "spurious, named": ([Accepted("spurious", "dent", HERE, "a", True)], [("dent", HERE)]),
    "matched": ([Accepted("matched", "pit", NEAR, "a")], [("pit", HERE)]),
    "its label was deleted": ([Accepted("wrong_class", "dent", FAR, "b")], [("pit", HERE), ("dent", FAR)]),
}


@pytest.mark.parametrize("case", CASES)
def test_accepting(case):
    accepted, expected = CASES[case]
    assert [(box.label, box.xyxy) for box in accept({"a": Box("pit", HERE)}, [], accepted).boxes] == expected


def test_what_was_drawn_by_hand_wins():
    outcome = accept({}, [Box("dent", HERE)], [Accepted("missing", "pit", HERE)])
    assert outcome.boxes == (Box("dent", HERE),) and [box.label for box in outcome.repeated] == ["pit"]


@pytest.mark.parametrize(("points", "count"), [(((10, 90), (90, 10)), 2), (((11, 10), (90, 89)), 1)])
def test_a_scratch_is_known_by_its_outline_and_not_by_its_box(points, count):
    place = (10, 10, 90, 90)
    drawn = Box("scratch", place, shapes=(Shape("line", ((10, 10), (90, 90))),))
    accepted = Accepted("missing", "scratch", place, shapes=(Shape("line", points),))
    assert len(accept({}, [drawn], [accepted]).boxes) == count
