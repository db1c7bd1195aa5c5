"""The split of each image while it is being decided."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from nodule_data.curation.split.doubts import doubted_groups
from nodule_data.curation.split.earlier import (
    Earlier,
    history_after,
    identify_earlier,
    recognise,
    stand_ins,
    unique_pairs,
)
from nodule_data.curation.split.groups import find_groups
from nodule_data.curation.split.lookalikes import lookalikes
from nodule_data.curation.split.strata import FREE, stratify
from nodule_data.dataset.identity import identify, with_signatures
from nodule_data.dataset.model import HELD_OUT, UNSPLIT, Dataset, Placed, Sample, Version
from nodule_data.system.findings import Finding, NoduleError

# Where an image goes that would leak. Adding it to the split of its twin would change what the scores mean.
EXCLUDED = "excluded"
# Among related images, the highest of these wins. A split of any other name ranks 0.
_RANK = {"test": 3, "val": 2, "train": 1, EXCLUDED: -1, UNSPLIT: -2}

log = logging.getLogger(__name__)


class Plan:
    """Starts from the `earlier` splits, then from the dataset's own. An image in UNSPLIT is not decided yet."""

    def __init__(self, dataset: Dataset, earlier: Earlier, pattern: str | None, seed: int) -> None:
        # Earlier classes keep their ids, even if no box has them now.
        self._dataset = replace(dataset, classes=tuple(dict.fromkeys(earlier.classes + dataset.classes)))
        self._seed = abs(seed)
        samples = identify(dataset.samples)
        olds = identify_earlier([entry.sample for entry in earlier.placed], samples)
        self._placed = [replace(entry, sample=old) for entry, old in zip(earlier.placed, olds, strict=True)]
        selves = recognise(samples, olds)

        # An earlier image that is gone still draws its copies, and the rest of its lot, to its split.
        here = {old.origin.version for old in selves.values()}
        departed = [old for old in olds if old.origin.version not in here]
        standing_in = stand_ins(departed)
        grouping = find_groups([*samples, *standing_in], pattern, dataset.intensity, dataset.sources)
        if errors := [finding for index, finding in grouping.unreadable.items() if index < len(samples)]:
            raise NoduleError("Some images cannot be decoded. Replace or remove them, or pass --skip-bad.", errors)
        self._samples = samples = with_signatures(samples, grouping.signatures)
        self._groups, self._findings = grouping.groups[: len(samples)], grouping.findings

        group_of = {old.origin.version: g for old, g in zip(departed, grouping.groups[len(samples) :], strict=False)}
        for sample, group in zip(samples, self._groups, strict=True):
            if old := selves.get(sample.origin.photograph):
                group_of[old.origin.version] = group
        self._past = [(group_of[entry.sample.origin.version], entry) for entry in self._placed]
        on_disk = {old.origin.version for old, stand_in in zip(departed, standing_in, strict=False) if stand_in.image}
        self._vanished = self._trace(departed) - on_disk
        self._doubted = self._in_doubt({old.origin.version for old in olds[: earlier.latest]})
        doubted = {s.origin.photograph for s, g in zip(samples, self._groups, strict=True) if g in self._doubted}
        for place, old in self._namesakes().items():
            if place not in doubted or not old.contents:  # a name counts only where nothing else can
                selves[place] = old
        self._selves = [selves.get(sample.origin.photograph) for sample in samples]
        self._learned = {group: entry.sample for group, entry in self._past if entry.learned}

        self.splits = [self._first_split(sample, old) for sample, old in zip(samples, self._selves, strict=True)]
        self._folds = [sample.fold for sample in samples]
        self._close_leaks()
        self._keep_doubted_in_train()
        self._keep_guesses_in_train()

    def _trace(self, departed: list[Sample]) -> set[Version]:
        """Add the copies of `departed` images to the past. Returns the versions of those that have none.

        Sharing a lot or a name with a present image does not tell where an earlier one went. Only its content does.
        """
        contents = {digest for sample in self._samples for digest in sample.contents}
        gone = [old for old in departed if old.contents and contents.isdisjoint(old.contents)]
        copies = lookalikes(gone, self._samples, self._groups)
        groups = {old.origin.version: copies[seen] for old in gone for seen in old.origin.signatures if seen in copies}
        self._placed = [replace(e, superseded=True) if e.sample.origin.version in groups else e for e in self._placed]
        self._past += [(groups[key], entry) for entry in self._placed if (key := entry.sample.origin.version) in groups]
        superseded = {entry.sample.origin.version for entry in self._placed if entry.superseded}
        return {old.origin.version for old in gone} - superseded

    def _untraced(self, *splits: str) -> list[Sample]:
        """The earlier photographs of these splits whose files are gone, and of which no copy was found."""
        olds = (entry.sample for entry in self._placed if entry.sample.split in splits)
        return list({old.origin.version: old for old in olds if old.origin.version in self._vanished}.values())

    def _unknown(self) -> set[int]:
        """The groups that hold no earlier image."""
        return set(self._groups) - {group for group, _ in self._past}

    def _in_doubt(self, latest: set[Version]) -> set[int]:
        """The groups that may show a vanished train image, which was changed too much to be recognised."""
        if not (lost := self._untraced("train")):
            return set()
        just_lost = [old for old in lost if old.origin.version in latest]
        before = [old for old in lost if old.origin.version not in latest]
        doubted = doubted_groups(just_lost, before, self._samples, self._groups, self._unknown())
        return doubted | {group for group, entry in self._past if entry.maybe_learned}

    def _keep_doubted_in_train(self) -> None:
        """They are never assigned to val or test. If the source or an earlier round has one there, it is excluded."""
        doubted = 0
        for index, (sample, group, old) in enumerate(zip(self._samples, self._groups, self._selves, strict=True)):
            if group not in self._doubted or (old and not old.contents):
                continue
            doubted += 1
            if self.splits[index] == UNSPLIT:
                self.splits[index] = "train"
            elif self.splits[index] in HELD_OUT:
                self._warn(sample, f"may be a train image that is gone, so it was moved into '{EXCLUDED}'.")
                self.splits[index] = EXCLUDED
        if doubted:
            untraced = self._untraced("train")
            message = (
                f"is one of {len(untraced):,} earlier train images that cannot be found. {doubted:,} of the "
                "new images may be those, changed, so they do not go to val or test. If that leaves too few, "
                "put the files back, or start again with `train`, or with `split` without --keep."
            )
            self._findings.append(Finding("untraced", "warning", untraced[0].name, message))

    def _exposed(self) -> list[Sample]:
        """The held-out images that are gone, and may be in train now: as an unknown image, or as a copy."""
        members = zip(self._groups, self.splits, self._selves, strict=True)
        entered = {group for group, split, old in members if split == "train" and not old}
        copied = [e.sample for group, e in self._past if group in entered and e.superseded]
        untraced = self._untraced(*HELD_OUT) if entered & self._unknown() else []
        return list({old.origin.version: old for old in (*untraced, *copied) if old.split in HELD_OUT}.values())

    def _held_out_again(self) -> set[Version]:
        """The earlier images that are in val or test now, in any form: whole, in tiles, or saved anew."""
        scored = {group for group, split in zip(self._groups, self.splits, strict=True) if split in HELD_OUT}
        return {entry.sample.origin.version for group, entry in self._past if group in scored} - self._vanished

    def _namesakes(self) -> dict[tuple[str, str], Sample]:
        """An unknown image that has the path of a lost one may be that one, retouched."""
        new, present = self._unknown(), set(self._groups)
        unknown = [sample for sample, group in zip(self._samples, self._groups, strict=True) if group in new]
        found = {entry.sample.origin.version for group, entry in self._past if group in present}
        lost = [entry.sample for entry in self._placed if entry.sample.origin.version not in found]
        pairs = unique_pairs(unknown, [old for old in lost if not old.contents], lambda sample: sample.origin.name)
        pairs += unique_pairs(unknown, lost, lambda sample: sample.origin.photograph)
        paired = {old.origin.version for _, old in pairs}
        untraced = [old for old in lost if not old.contents and old.origin.version not in paired]
        if untraced and len(unknown) > len(pairs):
            message = (
                f"is one of {len(untraced):,} earlier images that are gone, and whose content was not recorded. "
                "If they are among the new images under other names, they may be in other splits now."
            )
            self._findings.append(Finding("untraced", "warning", untraced[0].name, message))
        return {sample.origin.photograph: old for sample, old in pairs}

    def _first_split(self, sample: Sample, old: Sample | None) -> str:
        if old is None or old.split == UNSPLIT:
            return sample.split
        if (sample.split, old.split) == ("test", "train") and sample.origin.name != old.origin.name:
            self._warn(
                sample, f"is among the source's test images now, but stays in train, where it was as {old.name}."
            )
        return old.split

    def _winners(self) -> dict[int, tuple[str, str]]:
        """For each group: its split, and an image that is in it.

        What a model has learned cannot be held out again, so there train wins. Next come the earlier splits, and only
        then the source's own. Among equals, the most held-out split wins.
        """
        present = zip(self._groups, self.splits, self._samples, self._selves, strict=True)
        members = [(group, split, s.name, old is not None and old.split == split) for group, split, s, old in present]
        members += [(group, entry.sample.split, entry.sample.name, True) for group, entry in self._past]
        winners: dict[int, tuple[str, str]] = {}
        claims: dict[int, tuple[bool, int]] = {}
        for group, split, name, is_earlier in members:
            claim = is_earlier and split not in (EXCLUDED, UNSPLIT), _RANK.get(split, 0)
            if group not in claims or claim > claims[group]:
                claims[group], winners[group] = claim, (split, name)
        return winners | {group: ("train", old.name) for group, old in self._learned.items()}

    def _close_leaks(self) -> None:
        """New members of a group join its split; those placed elsewhere are excluded.

        A source's own val is spared beside test: nothing learns from it, and scores on it must match other people's.
        """
        winners = self._winners()
        for index, (sample, group) in enumerate(zip(self._samples, self._groups, strict=True)):
            split, (winner, twin) = self.splits[index], winners[group]
            if split == UNSPLIT:
                self.splits[index] = winner
            elif split not in (winner, EXCLUDED):
                relation = f"belongs with {twin} in {winner}"
                if split == sample.split == "val" and winner == "test":
                    self._warn(
                        sample, f"{relation}, but the source has it in val. Run `nodule-data split` to fix that."
                    )
                else:
                    relation += ", which the earlier model has learned" if group in self._learned else ""
                    self._warn(sample, f"{relation}, so it was moved out of {split} into '{EXCLUDED}'.")
                    self.splits[index] = EXCLUDED

    def _keep_guesses_in_train(self) -> None:
        """An image on which a model drew boxes is never assigned to val or test, and neither is its group."""
        self._assisted = {group for group, sample in zip(self._groups, self._samples, strict=True) if sample.assisted}
        for index, (sample, group, old) in enumerate(zip(self._samples, self._groups, self._selves, strict=True)):
            is_new = sample.split == UNSPLIT and (old is None or old.split == UNSPLIT)
            if self.splits[index] == UNSPLIT and group in self._assisted:
                self.splits[index] = "train"
            elif self.splits[index] in HELD_OUT and (sample.assisted if is_new else sample.prelabelled):
                message = f"has a model's boxes, so it is in '{EXCLUDED}' and not in {self.splits[index]}."
                self._findings.append(Finding("model-boxes", "warning", sample.name, message))
                self.splits[index] = EXCLUDED

    def _warn(self, sample: Sample, message: str) -> None:
        self._findings.append(Finding("leakage", "warning", sample.name, message))

    def place(self, shares: Mapping[str, float]) -> None:
        """Assign the undecided images so that, with those decided already, each split has its share."""
        names = [name for name, share in shares.items() if share]
        indices = [index for index, split in enumerate(self.splits) if split in (*names, UNSPLIT)]
        held = [FREE if self.splits[index] == UNSPLIT else names.index(self.splits[index]) for index in indices]
        if FREE in held:
            samples, groups = [self._samples[i] for i in indices], [self._groups[i] for i in indices]
            positions = stratify(samples, groups, [shares[name] for name in names], self._seed, held)
            for index, position in zip(indices, positions, strict=True):
                self.splits[index] = names[position]

    def carve_val(self, shares: Mapping[str, float]) -> None:
        """Take val out of train: never from what was learned, and from new images only if an earlier val is kept."""
        pinned = {*self._learned, *self._assisted, *self._doubted}
        if "val" in self.splits:
            pinned |= {group for group, _ in self._past}
        for index, group in enumerate(self._groups):
            if self.splits[index] == "train" and group not in pinned:
                self.splits[index] = UNSPLIT
        self.place(shares)

    def fold(self, folds: int, keep_earlier: bool) -> None:
        """Number the images that are neither in test nor excluded."""
        indices = [index for index, split in enumerate(self.splits) if split not in ("test", EXCLUDED)]
        olds = (self._selves[index] for index in indices)
        held = [old.fold if keep_earlier and old and old.fold is not None else FREE for old in olds]
        samples, groups = [self._samples[i] for i in indices], [self._groups[i] for i in indices]
        self._folds = [None] * len(self._samples)
        for index, fold in zip(indices, number_folds(samples, groups, folds, self._seed, held), strict=True):
            self._folds[index] = fold

    def result(self, step: Mapping[str, object] | None = None) -> Dataset:
        dataset, sizes = self._dataset, Counter(self._groups)
        samples = tuple(
            replace(sample, split=split, fold=fold, group=self._samples[group].name if sizes[group] > 1 else None)
            for sample, split, fold, group in zip(self._samples, self.splits, self._folds, self._groups, strict=True)
        )
        if together := [size for size in sizes.values() if size > 1]:
            log.info(f"Keeping {sum(together):,} related images together, in groups of up to {max(together):,}.")
        # With no earlier round there are no earlier weights, so nothing in the dataset's own history counts as learned.
        placed = self._placed or [Placed(entry.sample, superseded=entry.superseded) for entry in dataset.history]
        back = self._held_out_again()
        placed = [replace(e, maybe_learned=False) if e.sample.origin.version in back else e for e in placed]
        findings = [*dataset.findings, *self._findings]
        if exposed := self._exposed():
            message = (
                f"is one of {len(exposed):,} earlier val and test images that are gone, and may be among the new train "
                "images, changed. So they count as learned, and this round is never scored on them."
            )
            findings.append(Finding("maybe-learned", "warning", exposed[0].name, message))
        versions = {old.origin.version for old in exposed}
        placed = [replace(e, maybe_learned=True) if e.sample.origin.version in versions else e for e in placed]
        return replace(
            dataset,
            samples=samples,
            findings=tuple(dict.fromkeys(findings)),
            recipe={**dataset.recipe, "split": dict(step)} if step else dataset.recipe,
            history=history_after(placed, samples),
        )


def number_folds(samples: Sequence[Sample], groups: list[int], folds: int, seed: int, held: list[int]) -> list[int]:
    if not 2 <= folds <= (count := len(set(groups))):
        raise NoduleError(f"Cannot make {folds} folds from {count} groups of images. Give --folds from 2 to {count}.")
    return stratify(samples, groups, [1] * folds, abs(seed), held)
