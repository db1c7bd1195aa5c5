"""A run folder: what `train` writes and the later commands read."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from nodule_data.dataset.model import Dataset
from nodule_data.dataset.options import ReadOptions
from nodule_data.inference.card import ModelCard
from nodule_data.runs.images import found_again, stamp
from nodule_data.runs.recipe import Recipe
from nodule_data.system import records
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import MANIFEST, StrPath
from nodule_data.system.stored_paths import StoredPath

if TYPE_CHECKING:
    import pandas as pd

CARD = "card.json"


class RunRecord(records.Record, tag="training"):
    """`run.json`."""

    recipe: Recipe
    fingerprint: str
    versions: dict[str, str]
    read_options: ReadOptions = ReadOptions()
    finished: bool = False
    parent: StoredPath | None = None  # the run that `retrain` started from


class _Snapshot(records.Record, tag="run"):
    """A run's manifest: every image and box as training saw them."""

    dataset: Dataset
    stamps: list[str] = msgspec.field(default_factory=list)  # of each image's file


def fingerprint(dataset: Dataset) -> str:
    """Changes when an image's name, split or labels do."""
    rows = sorted((s.name, s.split, sorted((b.label, b.xyxy) for b in s.boxes)) for s in dataset.samples)
    return hashlib.sha256(msgspec.msgpack.encode(rows)).hexdigest()[:16]


def model_name(run: str, fingerprint: str) -> str:
    return f"{run} {fingerprint[:8]}".strip()


def is_run(path: StrPath) -> bool:
    return Path(path, "run.json").is_file()


@dataclass(frozen=True)
class Run:
    folder: Path

    @classmethod
    def open(cls, path: StrPath, unfinished: bool = False) -> "Run":
        if not is_run(path):
            cause = "has no run.json" if Path(path).exists() else "no such folder"
            raise NoduleError(f"{path}: {cause}. Give a folder that `nodule-data train --out` made.")
        run = cls(Path(path).resolve())
        if not (unfinished or run.record.finished):
            raise NoduleError(f"{path}: training did not finish. Run the same `train` command with --resume.")
        return run

    @property
    def record(self) -> RunRecord:
        return records.load(self.folder / "run.json", RunRecord)

    @cached_property
    def _snapshot(self) -> _Snapshot:
        return records.load(self.folder / MANIFEST, _Snapshot)

    @property
    def stored_dataset(self) -> Dataset:
        """`dataset` without a look at any image's file."""
        return self._snapshot.dataset

    @cached_property
    def dataset(self) -> Dataset:
        """The data as it was at training. Images that were renamed since are found again."""
        return found_again(self._snapshot.dataset, self._snapshot.stamps)

    @property
    def card(self) -> ModelCard | None:
        path = self.folder / CARD
        return records.load(path, ModelCard) if path.is_file() else None

    @property
    def model_name(self) -> str:
        """What the boxes that its model suggested are marked with."""
        return model_name(self.folder.name, self.record.fingerprint)

    def predictions_file(self, split: str) -> Path:
        """COCO results, each row with `file_name` (the sample's name) and `category_name` too."""
        return self.folder / "predictions" / f"{split}.json"

    @property
    def scored_splits(self) -> list[str]:
        """The splits whose predictions the run holds."""
        return [split for split in self.dataset.splits if self.predictions_file(split).is_file()]

    def predictions(self, *splits: str) -> "pd.DataFrame":
        """The stored predictions of `splits`, or all of them, as one frame."""
        import pandas as pd

        from nodule_data.converters.predictions.frame import predictions_frame, read_predictions

        frames = [read_predictions(self.predictions_file(s), self.dataset) for s in splits or self.scored_splits]
        return pd.concat([predictions_frame([], [], []), *frames], ignore_index=True)

    def save_record(self, record: RunRecord) -> None:
        records.save(self.folder / "run.json", record)

    def save_dataset(self, dataset: Dataset) -> None:
        stamps = [stamp(sample.image) for sample in dataset.samples]
        records.save(self.folder / MANIFEST, _Snapshot(dataset, stamps), indent=False)
