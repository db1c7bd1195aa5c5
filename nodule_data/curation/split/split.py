"""Splits that no image leaks across: group first, then stratify the groups."""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from nodule_data.converters.read import Data, read_dataset
from nodule_data.curation.split.earlier import carry_classes, match_earlier, read_earlier
from nodule_data.curation.split.groups import find_groups
from nodule_data.curation.split.strata import FREE, stratify
from nodule_data.dataset.identity import identify
from nodule_data.dataset.model import SPLIT_ORDER, UNSPLIT, Dataset, Sample
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.output import StrPath

Ratios = str | Sequence[float]

DEFAULT_RATIOS = (80, 10, 10)
# Where an image goes that would leak. Adding it to the split of its twin would change what the scores mean.
EXCLUDED = "excluded"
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
    keep: Dataset | StrPath | None = None,
    folds: int | None = None,
    *,
    options: ReadOptions | None = None,
) -> Dataset:
    """Split anew, by default 80/10/10. Duplicates, copies and matches of the regex `group` stay together.

    `keep` is an earlier output or run. Its images keep their splits and folds, its classes keep their ids, and its
    ratios, `group` and `folds` are the defaults. `folds` numbers the images outside test for cross-validation.
    """
    earlier = read_earlier(keep)
    before = earlier.recipe.get("split", {}) if earlier else {}
    shares = parse_ratios(before.get("ratios", DEFAULT_RATIOS) if ratios is None else ratios)
    group, folds = group or before.get("group"), before.get("folds") if folds is None else folds
    dataset = read_dataset(data, options)
    try:
        plan = _Plan(dataset, earlier, group, seed, own_splits=False)
    except NoduleError as error:
        if not (error.findings and options and options.skip_bad):
            raise
        plan = _Plan(_without(dataset, error.findings), earlier, group, seed, own_splits=False)
    plan.place(shares)
    if folds is not None:
        plan.fold(folds, outside=("test", EXCLUDED), keep_earlier=folds == before.get("folds"))
    dataset = plan.result({"ratios": list(shares.values()), "seed": seed, "group": group, "folds": folds})
    return replace(dataset, findings=(*dataset.findings, *_imbalance(dataset, shares)))


def _without(dataset: Dataset, errors: Sequence[Finding]) -> Dataset:
    bad = {finding.file for finding in errors}
    shapes = {s.name: sum(len(box.shapes) or 1 for box in s.boxes) for s in dataset.samples if s.name in bad}
    warnings = (Finding(f.code, "warning", f.file, f"Left out: {f.message}", shapes[f.file]) for f in errors)
    samples = tuple(sample for sample in dataset.samples if sample.name not in bad)
    return replace(dataset, samples=samples, findings=(*dataset.findings, *warnings))


def close_leaks(dataset: Dataset) -> Dataset:
    """The dataset with its groups noted and its own splits, less the train images that have a held-out copy."""
    return _Plan(dataset, None, None, 0, own_splits=True).result()


def training_splits(dataset: Dataset, seed: int = 0, keep: Dataset | StrPath | None = None) -> Dataset:
    """The dataset with a train and a val split that do not leak, changing as little of its own splits as that takes."""
    earlier = read_earlier(keep)
    before = (earlier.recipe.get("split") if earlier else None) or dataset.recipe.get("split") or {}
    plan = _Plan(dataset, earlier, before.get("group"), seed, own_splits=True)
    if "train" not in plan.splits:  # splits of other names ("trainval") are what there is to train on
        plan.splits = [name if name in (*SPLIT_ORDER, EXCLUDED) else UNSPLIT for name in plan.splits]
    unsplit = plan.splits.count(UNSPLIT)
    lacking = {name: share for name, share in parse_ratios(DEFAULT_RATIOS).items() if name not in dataset.splits}
    plan.place(lacking if "train" in lacking else parse_ratios(DEFAULT_RATIOS))
    if "val" not in dataset.splits and (not unsplit or "val" not in plan.splits):
        plan.carve_val()
    result = plan.result(before or {"ratios": list(DEFAULT_RATIOS), "seed": seed})
    if not {"train", "val"} <= result.splits.keys():
        raise NoduleError(
            f"{', '.join(dataset.sources) or 'The dataset'}: training needs images for both train and val, but "
            f"with duplicates kept together there are only {_counts(result)}. Add more images, or run `split` first."
        )
    if leaks := plan.splits.count(EXCLUDED) - dataset.splits.get(EXCLUDED, 0):
        log.info(f"Leakage: moved {leaks:,} images out of training, since a held-out split has copies of them.")
    if result.splits != dataset.splits:
        log.info(f"Splits for training: {_counts(result)}.")
    return result


def assign_folds(dataset: Dataset, folds: int, seed: int = 0) -> Dataset:
    """Give every image a fold from 0 to `folds` - 1, keeping groups whole. Splits stay as they are."""
    groups = find_groups(dataset.samples, None, dataset.intensity).groups
    numbers = _deal_folds(dataset.samples, groups, folds, seed, [FREE] * len(groups))
    samples = (replace(sample, fold=fold) for sample, fold in zip(dataset.samples, numbers, strict=True))
    return replace(dataset, samples=tuple(samples))


def _deal_folds(samples: Sequence[Sample], groups: list[int], folds: int, seed: int, held: list[int]) -> list[int]:
    if not 2 <= folds <= (count := len(set(groups))):
        raise NoduleError(f"Cannot make {folds} folds from {count} groups of images. Give --folds from 2 to {count}.")
    return stratify(samples, groups, [1] * folds, abs(seed), held)


class _Plan:
    """The split of each image while it is being decided; UNSPLIT means not yet."""

    def __init__(
        self, dataset: Dataset, earlier: Dataset | None, pattern: str | None, seed: int, own_splits: bool
    ) -> None:
        dataset = replace(dataset, samples=identify(dataset.samples))
        self._dataset, self._seed = carry_classes(dataset, earlier), abs(seed)
        self._earlier, departed = match_earlier(dataset, earlier)
        # An earlier image that is gone may have been renamed, so it still draws its copies to its split.
        self._samples = [*dataset.samples, *departed]
        self._earlier += departed
        grouping = find_groups(self._samples, pattern, dataset.intensity)
        if errors := [finding for index, finding in grouping.unreadable.items() if index < len(dataset.samples)]:
            raise NoduleError("Some images cannot be decoded. Replace or remove them, or pass --skip-bad.", errors)
        self._groups, self._findings = grouping.groups, grouping.findings
        self._folds: list[int | None] = [sample.fold if own_splits else None for sample in self._samples]
        self.splits = [
            old.split if old and old.split != UNSPLIT else sample.split if own_splits else UNSPLIT
            for sample, old in zip(self._samples, self._earlier, strict=True)
        ]
        self._close_leaks(spare_val=own_splits)

    def _close_leaks(self, spare_val: bool) -> None:
        """In each group the most held-out split wins. New members join it; those placed elsewhere are excluded.

        A source's own val is spared: nothing learns from it, and scores on it must match other people's.
        """
        rank = {name: position for position, name in enumerate(SPLIT_ORDER, 1)} | {EXCLUDED: -1, UNSPLIT: -2}
        winners: dict[int, int] = {}
        for index, (group, name) in enumerate(zip(self._groups, self.splits, strict=True)):
            if rank.get(name, 0) > rank.get(self.splits[winners.setdefault(group, index)], 0):
                winners[group] = index
        for index, (group, name) in enumerate(zip(self._groups, self.splits, strict=True)):
            winner = self.splits[winners[group]]
            if name == UNSPLIT:
                self.splits[index] = winner
            elif name not in (winner, EXCLUDED) and index < len(self._dataset.samples):
                message = f"belongs with {self._samples[winners[group]].name} in {winner}"
                if spare_val and name == "val":
                    message += ", but the source has it in val. Run `nodule-data split` to part them."
                else:
                    message += f", so it was moved out of {name} into '{EXCLUDED}'."
                    self.splits[index] = EXCLUDED
                self._findings.append(Finding("leakage", "warning", self._samples[index].name, message))

    def place(self, shares: Mapping[str, float]) -> None:
        """Deal the undecided images so that, with those decided already, each split has its share."""
        names = [name for name, share in shares.items() if share]
        indices = [index for index in range(len(self._dataset.samples)) if self.splits[index] in (*names, UNSPLIT)]
        held = [FREE if self.splits[index] == UNSPLIT else names.index(self.splits[index]) for index in indices]
        if FREE in held:
            samples, groups = [self._samples[i] for i in indices], [self._groups[i] for i in indices]
            dealt = stratify(samples, groups, [shares[name] for name in names], self._seed, held)
            for index, position in zip(indices, dealt, strict=True):
                self.splits[index] = names[position]

    def carve_val(self) -> None:
        """Take val out of train: from the new images only, if an earlier val is being kept."""
        pinned = {group for group, old in zip(self._groups, self._earlier, strict=True) if old}
        if "val" not in self.splits[: len(self._dataset.samples)]:
            pinned = set()
        for index, group in enumerate(self._groups):
            if self.splits[index] == "train" and group not in pinned:
                self.splits[index] = UNSPLIT
        self.place(_CARVED_VAL)

    def fold(self, folds: int, outside: tuple[str, ...], keep_earlier: bool) -> None:
        indices = [index for index in range(len(self._dataset.samples)) if self.splits[index] not in outside]
        olds = (self._earlier[index] for index in indices)
        held = [old.fold if keep_earlier and old and old.fold is not None else FREE for old in olds]
        samples, groups = [self._samples[i] for i in indices], [self._groups[i] for i in indices]
        for index, fold in zip(indices, _deal_folds(samples, groups, folds, self._seed, held), strict=True):
            self._folds[index] = fold

    def result(self, step: Mapping[str, object] | None = None) -> Dataset:
        dataset = self._dataset
        sizes = Counter(self._groups[: len(dataset.samples)])
        samples = tuple(
            replace(sample, split=name, fold=fold, group=self._samples[group].name if sizes[group] > 1 else None)
            for sample, name, fold, group in zip(dataset.samples, self.splits, self._folds, self._groups, strict=False)
        )
        if together := [size for size in sizes.values() if size > 1]:
            log.info(f"Keeping {sum(together):,} related images together, in groups of up to {max(together):,}.")
        findings = (*dataset.findings, *self._findings)
        recipe = {**dataset.recipe, "split": dict(step)} if step else dataset.recipe
        return replace(dataset, samples=samples, findings=findings, recipe=recipe)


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
