"""Cross-validation folds as lists of images that other tools can train from."""

from pathlib import Path

from nodule_data.dataset.model import Dataset

FOLDS_FOLDER = "folds"


def folds_of(dataset: Dataset) -> list[int]:
    return sorted({sample.fold for sample in dataset.samples if sample.fold is not None})


def list_name(fold: int, split: str) -> str:
    return f"{fold}-{split}.list"


def write_fold_lists(dataset: Dataset, folder: Path) -> None:
    """For fold K: `folds/K-train.list` and `folds/K-val.list`."""
    samples = [sample for sample in dataset.samples if sample.fold is not None]
    for fold in folds_of(dataset):
        (folder / FOLDS_FOLDER).mkdir(exist_ok=True)
        train = [sample for sample in samples if sample.fold != fold]
        val = [sample for sample in samples if sample.fold == fold and not sample.origin.mirrored]
        for split, members in (("train", train), ("val", val)):
            # Ultralytics takes a path as relative to the list only if it starts with "./".
            lines = "".join(f"./../{sample.name}\n" for sample in members)
            (folder / FOLDS_FOLDER / list_name(fold, split)).write_bytes(lines.encode())
