"""Splits that no image leaks across: group first, then stratify the groups."""

import logging
import math
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from nodule_data.converters.read import Data, read_dataset
from nodule_data.curation.split.earlier import Earlier, Keep, read_earlier
from nodule_data.curation.split.groups import find_groups
from nodule_data.curation.split.held_out_tiles import with_held_out_tiles
from nodule_data.curation.split.plan import EXCLUDED, Plan, number_folds
from nodule_data.curation.split.strata import FREE
from nodule_data.dataset.model import SPLIT_ORDER, UNSPLIT, Dataset
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.plurals import counted

Ratios = str | Sequence[float]

DEFAULT_RATIOS = (80, 10, 10)
_CARVED_VAL = {"train": 8, "val": 1}

log = logging.getLogger(__name__)


def parse_ratios(ratios: Ratios) -> dict[str, float]:
    """Two numbers are train and test; three are train, val and test."""
    try:
        numbers = [float(part) for part in (ratios.split("/") if isinstance(ratios, str) else ratios)]
    except ValueError:
        numbers = []
    if len(numbers) not in (2, 3) or not all(0 <= n < math.inf for n in numbers) or not sum(numbers):
        raise NoduleError(f"{ratios}: not split ratios. Give train/val/test as 80/10/10, or train/test as 85/15.")
    return dict(zip(SPLIT_ORDER if len(numbers) == 3 else ("train", "test"), numbers, strict=True))


def split(
    data: Data,
    ratios: Ratios | None = None,
    seed: int = 0,
    group: str | None = None,
    keep: Keep | None = None,
    folds: int | None = None,
    *,
    options: ReadOptions | None = None,
    anew: bool | None = None,
) -> Dataset:
    """Split, by default 80/10/10. Duplicates, copies and matches of the regex `group` stay together.

    `keep` is an earlier output or run. Its images keep their splits and folds, its classes keep their ids, and its
    ratios, `group` and `folds` are the defaults. `folds` numbers the images outside test for cross-validation.
    `anew` sets the source's own splits aside. That is the default, unless `keep` is given without `ratios`.
    """
    earlier = read_earlier(keep)
    anew = (keep is None or ratios is not None) if anew is None else anew
    shares = parse_ratios(earlier.step.get("ratios", DEFAULT_RATIOS) if ratios is None else ratios)
    group = group or earlier.step.get("group")
    folds = earlier.step.get("folds") if folds is None else folds
    source = read_dataset(data, options)
    dataset = _unsplit(source) if anew else source
    try:
        plan = Plan(dataset, earlier, group, seed)
    except NoduleError as error:
        if not (error.findings and options and options.skip_bad):
            raise
        plan = Plan(_without(dataset, error.findings), earlier, group, seed)
    plan.place(shares)
    if folds is not None:
        plan.fold(folds, keep_earlier=folds == earlier.step.get("folds"))
    result = plan.result({"ratios": list(shares.values()), "seed": seed, "group": group, "folds": folds})
    findings = _imbalance(result, shares) if UNSPLIT in dataset.splits else []
    if anew:
        findings += _test_split_again(source, result)
    return with_held_out_tiles(source, replace(result, findings=(*result.findings, *findings)))


def _unsplit(dataset: Dataset) -> Dataset:
    samples = tuple(replace(sample, split=UNSPLIT, fold=None) for sample in dataset.samples)
    return replace(dataset, samples=samples, history=())


def _test_split_again(source: Dataset, result: Dataset) -> list[Finding]:
    tested = {sample.name for sample in source.samples if sample.split == "test"}
    moved = sum(sample.name in tested and sample.split != "test" for sample in result.samples)
    message = (
        f"had a test split, and {moved:,} of its {len(tested):,} images are now in other splits. Scores on the two "
        "cannot be compared, and a model trained on the old split has learned part of the new test. "
        "To keep the old split, use `convert` without --split."
    )
    return [Finding("split-again", "warning", ", ".join(source.sources), message)] if moved else []


def _without(dataset: Dataset, errors: Sequence[Finding]) -> Dataset:
    bad = {finding.file for finding in errors}
    shapes = {s.name: sum(len(box.shapes) or 1 for box in s.boxes) for s in dataset.samples if s.name in bad}
    warnings = (Finding(f.code, "warning", f.file, f"Left out: {f.message}", shapes[f.file]) for f in errors)
    samples = tuple(sample for sample in dataset.samples if sample.name not in bad)
    return replace(dataset, samples=samples, findings=(*dataset.findings, *warnings))


def close_leaks(dataset: Dataset) -> Dataset:
    """The dataset with its groups noted and its own splits, less the train images that have a held-out copy."""
    return Plan(dataset, Earlier(), None, 0).result()


def training_splits(dataset: Dataset, seed: int = 0, keep: Keep | None = None) -> Dataset:
    """The dataset with a train and a val split that do not leak, changing as little of its own splits as that takes.

    `keep` is the run whose weights training will start from. With `val_optional` in the recipe's split, as `label`
    sets it, no image is taken out of train, and there may be no val.
    """
    earlier = read_earlier(keep)
    step = earlier.step or dataset.recipe.get("split") or {"ratios": list(DEFAULT_RATIOS), "seed": seed}
    plan = Plan(dataset, earlier, step.get("group"), seed)
    if "train" not in plan.splits:  # splits of other names ("trainval") are what there is to train on
        plan.splits = [name if name in (*SPLIT_ORDER, EXCLUDED) else UNSPLIT for name in plan.splits]
    had_unsplit = UNSPLIT in plan.splits
    plan.place(_open_splits(dataset))
    # Unsplit images have just filled val. Without any, it is train that must give.
    needed = {"train"} if step.get("val_optional") else {"train", "val"}
    if "val" in needed and ("val" not in plan.splits or ("val" not in dataset.splits and not had_unsplit)):
        plan.carve_val(_CARVED_VAL)
    result = plan.result(step)
    if not needed <= result.splits.keys():
        remedy = "run `split` first" if keep is None else "run `train`: a learned image cannot become val"
        if any(finding.code == "untraced" for finding in result.findings):
            remedy = "put back the earlier images, or run `train`: changed images may be ones that were learned"
        if any(sample.assisted for sample in result.samples):
            remedy = "label a few without suggestions: an image with a model's boxes is never held out"
        raise NoduleError(
            f"{', '.join(dataset.sources) or 'The dataset'}: training needs images for both train and val, but "
            f"with duplicates kept together there are only {_counts(result)}. Add more images, or {remedy}.",
            result.findings,
        )
    if leaks := plan.splits.count(EXCLUDED) - dataset.splits.get(EXCLUDED, 0):
        log.info(
            f"Leakage: moved {counted(leaks, 'image')} out of training and scoring, since another split has copies."
        )
    if result.splits != dataset.splits:
        log.info(f"Splits for training: {_counts(result)}.")
    return with_held_out_tiles(dataset, result)


def _open_splits(dataset: Dataset) -> dict[str, float]:
    """Where unsplit images may go. Beside only a val or a test split they are all the rest, and leave that as it is."""
    shares = parse_ratios(DEFAULT_RATIOS)
    if "train" in dataset.splits:
        return shares
    return {name: share for name, share in shares.items() if name not in dataset.splits}


def assign_folds(dataset: Dataset, folds: int, seed: int = 0) -> Dataset:
    """Give every image a fold from 0 to `folds` - 1, keeping groups whole. Splits stay as they are."""
    groups = find_groups(dataset.samples, None, dataset.intensity, dataset.sources).groups
    numbers = number_folds(dataset.samples, groups, folds, seed, [FREE] * len(groups))
    samples = (replace(sample, fold=fold) for sample, fold in zip(dataset.samples, numbers, strict=True))
    return replace(dataset, samples=tuple(samples))


def _counts(dataset: Dataset) -> str:
    return ", ".join(f"{count:,} in {name}" for name, count in dataset.splits.items())


def _imbalance(dataset: Dataset, shares: Mapping[str, float]) -> list[Finding]:
    counts, total = dataset.splits, len(dataset.samples)
    findings = []
    for name, share in shares.items():
        wanted, got = total * share / sum(shares.values()), counts.get(name, 0)
        if share and (not got or abs(got - wanted) > max(0.05 * total, 2)):
            message = f"has {got:,} images instead of {wanted:,.0f}: groups and kept images allow no closer split."
            findings.append(Finding("uneven-split", "warning", name, message))
    return findings
