"""How many writes a row of change notices stands for."""

import pytest
from watchdog.events import DirCreatedEvent, FileClosedEvent, FileCreatedEvent, FileDeletedEvent

from nodule_data.line.sources.notices import Notices

CREATED, CLOSED, DELETED = FileCreatedEvent, FileClosedEvent, FileDeletedEvent


@pytest.mark.parametrize(
    ("new_folder", "kinds", "writes"),
    [
        pytest.param(True, [CREATED, CREATED, CLOSED], 1, id="told of twice"),
        pytest.param(True, [CREATED, CREATED, CLOSED, DELETED, CREATED, CLOSED], 2, id="then made again"),
        pytest.param(False, [CREATED, CREATED], 2, id="moved in from outside twice"),
    ],
)
def test_each_write_is_counted_once(tmp_path, new_folder, kinds, writes):
    notices, path = Notices(str(tmp_path)), tmp_path / "P1" / "plate.png"
    if new_folder:
        notices.dispatch(DirCreatedEvent(str(path.parent)))
    for kind in kinds:
        notices.dispatch(kind(str(path)))
    assert notices.take(str(path)) == writes
