"""The one meaning of "the labels have not changed"."""

import pytest

from nodule_data.dataset.geometry import same_labels
from nodule_data.dataset.model import Box

A, B = Box("pit", (10, 10, 30, 30)), Box("pit", (10.04, 50, 30, 70))
CASES = {
    "another order": ([B, A], True),
    "rounded to whole pixels": ([Box("pit", (9.6, 50.4, 30, 70)), Box("pit", (10.4, 10, 30, 30))], True),
    "moved a pixel": ([A, Box("pit", (10, 51, 30, 70))], False),
    "renamed": ([A, Box("dent", B.xyxy)], False),
    "made a crowd": ([A, Box("pit", B.xyxy, crowd=True)], False),
    "one of them twice": ([A, A], False),
    "one fewer": ([A], False),
}


@pytest.mark.parametrize("case", CASES)
def test_same_labels(case):
    other, same = CASES[case]
    assert same_labels([A, B], other) is same_labels(other, [A, B]) is same
