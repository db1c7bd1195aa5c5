"""Cross-validation folds as lists of images that other tools can train from."""

from pathlib import Path

from nodule_data.converters.yolo.writer import quote
from nodule_data.dataset.model import Dataset


def write_fold_lists(folder: Path, dataset: Dataset) -> None:
    """For fold K: `folds/K-train.list`, `folds/K-val.list` and, for YOLO, `folds/K.yaml`."""
    samples = [sample for sample in dataset.samples if sample.fold is not None]
    for fold in sorted({sample.fold for sample in samples if sample.fold is not None}):
        # Ultralytics takes a path as relative to the list only if it starts with "./".
        files = {
            f"{fold}-train.list": [f"./../{s.name}" for s in samples if s.fold != fold],
            f"{fold}-val.list": [f"./../{s.name}" for s in samples if s.fold == fold and not s.origin.mirrored],
        }
        if dataset.format == "yolo":
            names = ", ".join(map(quote, dataset.classes))
            files[f"{fold}.yaml"] = [f"train: {fold}-train.list", f"val: {fold}-val.list", f"names: [{names}]"]
        (folder / "folds").mkdir(exist_ok=True)
        for name, lines in files.items():
            (folder / "folds" / name).write_bytes("".join(f"{line}\n" for line in lines).encode())
