"""Folders of new images that were sent for labelling with a run's model, such as the line's doubtful plates.

The run keeps a list of them, so that `retrain` takes in what has been labelled there without being told.
"""

from collections.abc import Iterable
from pathlib import Path

from nodule_data.dataset.model import Source
from nodule_data.runs.run import Run
from nodule_data.system import records


class _Lots(records.Record, tag="lots"):
    sources: list[Source]


def _file(run: Run) -> Path:
    return run.folder / "lots.json"


def lots(run: Run) -> list[Source]:
    return records.load(_file(run), _Lots).sources if _file(run).is_file() else []


def add_lots(run: Run, sources: Iterable[Source]) -> None:
    """Those that lie in one of the run's own sources are read with that."""
    listed = lots(run)
    known = [*run.stored_dataset.originals, *(source.path for source in listed)]
    if new := [source for source in sources if not any(map(Path(source.path).is_relative_to, known))]:
        records.save(_file(run), _Lots([*listed, *new]))
