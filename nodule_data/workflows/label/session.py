"""The state of a labelling job, and its moves: take pages in, set a lesson, offer pages."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from nodule_data.annotation.open_pages import DONE_KEY
from nodule_data.curation.split.split import DEFAULT_RATIOS
from nodule_data.dataset.geometry import derive
from nodule_data.dataset.model import HELD_OUT, UNSPLIT, Box, Dataset, Sample
from nodule_data.runs.run import fingerprint
from nodule_data.system.findings import Finding
from nodule_data.system.plurals import counted
from nodule_data.workflows.label import parts
from nodule_data.workflows.label.effort import Effort, progress_text, still_pays
from nodule_data.workflows.label.held_out import next_split, tallies
from nodule_data.workflows.label.intake import Intake
from nodule_data.workflows.label.learner import Lesson, load_forecast, placed
from nodule_data.workflows.label.pages import Offer, Pages, page_for
from nodule_data.workflows.label.photos import NAME_CLASH, Photos
from nodule_data.workflows.label.result import Labelling
from nodule_data.workflows.label.work import Work

log = logging.getLogger(__name__)

_POOL = 400  # photographs that a lesson looks at, at most, so that its time does not grow with the folder
_ENOUGH_TO_SPLIT = 10  # of images that were labelled elsewhere, fewer are all learned from


class Session:
    def __init__(self, work: Work, photos: Photos, dataset: Dataset, settings: Mapping[str, Any]) -> None:
        self.work, self._photos, self._settings = work, photos, dict(settings)
        self._set_dataset(dataset)
        self.pages = Pages(work)
        self.intake = Intake(work, self.pages)
        self.forecast = load_forecast(work)
        self.findings: list[Finding] = []
        self._outdated = False  # labels were written, and reading the photographs again has failed

    def _set_dataset(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._names: dict[str | None, list[str]] = {}  # by digest. Among copies, the unlabelled ones come first
        for sample in sorted(dataset.samples, key=lambda sample: sample.labelled):
            self._names.setdefault(sample.digest, []).append(sample.name)

    def take_in(self) -> bool:
        """Whether any page was taken in."""
        taken, findings = self.intake.take(self.dataset)
        self.findings += [finding for finding in findings if finding not in self.findings]
        for effort in self._efforts(taken):
            log.info("%s: %s, %s.", effort.image, counted(effort.boxes, "box"), counted(effort.edits, "edit"))
        self._outdated |= bool(taken)
        if not self._outdated:
            return False
        self._set_dataset(self._photos.read())
        self._outdated = False
        return True

    def undo(self) -> None:
        for offer in self.intake.undo():
            was_corrected = offer.number in self.intake.receipts
            outcome = "has its earlier labels again" if was_corrected else "is no longer done"
            log.info("%s: %s.", self._name(offer), outcome)
        self._set_dataset(self._photos.read())

    @property
    def waiting(self) -> list[Offer]:
        """The open pages whose photograph is still there, and still has no labels."""
        unlabelled = {sample.digest for sample in self.dataset.samples if not sample.labelled}
        return [offer for offer in self._open if offer.photograph.digest in unlabelled]

    @property
    def _open(self) -> list[Offer]:
        offers = (offer for offer in self.pages.offers if offer.number not in self.intake.receipts)
        return [offer for offer in offers if self.pages.file(offer).exists()]

    @property
    def _finished(self) -> list[Offer]:
        return [offer for offer in self.pages.offers if offer.number in self.intake.receipts]

    @property
    def unlabelled(self) -> list[Sample]:
        """Those that can be offered. By digest, which is an order as good as random."""
        clashing = {finding.file for finding in self.dataset.findings if finding.code == NAME_CLASH}
        samples = (sample for sample in self.dataset.samples if not sample.labelled and sample.name not in clashing)
        return sorted(samples, key=lambda sample: sample.digest or "")

    def _finished_part(self, sample: Sample) -> Offer | None:
        return next((o for o in self._finished if o.part and o.photograph.digest == sample.digest), None)

    def lesson(self, batch: int = 0) -> Lesson:
        """`batch` is how many new pages may be wanted after it."""
        splits = {offer.photograph.digest: offer.split for offer in reversed(self._finished) if not offer.part}
        samples = [replace(s, split=splits.get(s.digest, s.split)) for s in self.dataset.samples if s.labelled]
        if sum(sample.split == UNSPLIT for sample in samples) < _ENOUGH_TO_SPLIT:
            samples = [replace(sample, split="train") if sample.split == UNSPLIT else sample for sample in samples]
        samples += self._dense_parts()
        labels = (box.label for sample in samples for box in sample.boxes if not box.crowd)
        labelled = replace(
            self.dataset,
            samples=tuple(samples),
            classes=tuple(dict.fromkeys((*self.dataset.classes, *labels))),
            findings=(),
            recipe={"split": {"ratios": list(DEFAULT_RATIOS), "seed": 0, "val_optional": True}},
        )
        offered = {offer.photograph.digest for offer in self.pages.offers}
        # Not by the digest's start, which decides what is practised on: a short look must also find some to hold out.
        shuffled = sorted(self.unlabelled, key=lambda sample: (sample.digest or "")[::-1])
        pool = {sample.digest: sample for sample in shuffled if sample.split not in HELD_OUT}
        on_pages = [sample for digest, sample in pool.items() if digest in offered]
        others = [sample for digest, sample in pool.items() if digest not in offered][: max(batch, _POOL)]
        return Lesson(labelled, fingerprint(labelled), [*on_pages, *others], len(on_pages), batch, self._settings)

    def _dense_parts(self) -> Iterator[Sample]:
        unlabelled = {sample.digest: sample for sample in self.unlabelled}
        for offer in self._finished:
            boxes, sample = self.intake.receipts[offer.number].boxes, unlabelled.get(offer.photograph.digest)
            if offer.part and sample and len(boxes) >= parts.DENSE:
                both = (*parts.on_photograph(boxes, offer.part, sample), *parts.surroundings(offer.part, sample))
                numbered = tuple(replace(box, id=id) for id, box in enumerate(both))
                yield replace(sample, boxes=numbered, labelled=True, split="train")

    def is_due(self, lesson: Lesson) -> bool:
        """Whether it has new labels, or the forecast does not cover the pages that it wants."""
        known = {*self.forecast.suggestions, *self.forecast.unreadable}
        covered = sum(sample.digest in known for sample in lesson.pool)
        run = self.work.run
        lost = (run.model_name if run else "") != self.forecast.model
        return self.has_new_labels(lesson) or lost or covered < min(lesson.on_pages + lesson.batch, len(lesson.pool))

    def has_new_labels(self, lesson: Lesson) -> bool:
        return lesson.labels != self.forecast.labels

    def read_forecast(self) -> None:
        self.forecast = load_forecast(self.work)

    def withdraw_untouched(self) -> None:
        for offer in self._open:
            self.pages.withdraw(offer)

    def renew_untouched(self) -> None:
        """New suggestions, with the pages in their places: some Labelme may have the folder open."""
        unlabelled = {sample.digest for sample in self.unlabelled}
        for offer in self._open:
            if offer.photograph.digest not in unlabelled:  # it was labelled elsewhere, or is gone
                self.pages.withdraw(offer)
            elif offer.split == "train" and not offer.part and offer.photograph.digest in self.forecast.suggestions:
                self.pages.renew(self._prelabelled(offer))

    def offer_part(self) -> None:
        """Start with a part of the first photograph, if it is large."""
        sample = next(self._in_teaching_order(), None)
        if sample and (part := parts.busiest_part(sample, self.dataset.intensity)):
            page = page_for(self.pages.next_number, derive(sample, part, "_part", ()))
            self.pages.add(Offer(self.pages.next_number, page, sample, part=part), self.dataset)

    def offer(self, count: int) -> None:
        """Add up to `count` pages."""
        for offer in () if self.pages.strays() else self.pages.offers:  # a file that is missing may be among them
            if offer.number not in self.intake.receipts and not self.pages.file(offer).exists():
                self.pages.withdraw(offer)
        taught, labelled = self._in_teaching_order(), self._labelled_splits() if count > 0 else []
        usual = sum(boxes for _, boxes in labelled) / max(len(labelled), 1)
        for _ in range(count):
            waiting = self.waiting
            split = next_split(tallies([*labelled, *((offer.split, usual) for offer in waiting)]))
            sample = None if split == "train" else self._to_hold_out(split)
            if sample is None:
                split, sample = "train", next(taught, None)
            if sample is None and (sample := next(self._free(HELD_OUT), None)):  # the source's own val and test
                split = sample.split
            if sample is None:
                return
            number = self.pages.next_number
            offer = Offer(number, page_for(number, sample, "" if split == "train" else "by-hand_"), sample, split)
            self.pages.add(self._prelabelled(offer) if split == "train" else offer, self.dataset)

    def _labelled_splits(self) -> list[tuple[str, int]]:
        """Each labelled image's split and number of boxes. The run knows best: it has parted the duplicates."""
        return list((placed(self.lesson().labelled) | self.forecast.placed).values())

    def _free(self, splits: tuple[str, ...]) -> Iterator[Sample]:
        """The unlabelled photographs in those of the source's splits that are on no page."""
        taken = {offer.photograph.digest for offer in self.waiting}.union(self.forecast.unreadable)
        return (sample for sample in self.unlabelled if sample.split in splits and sample.digest not in taken)

    def _to_hold_out(self, split: str) -> Sample | None:
        """By chance, since those that teach most are not typical."""
        labelled = {sample.digest for sample in self.dataset.samples if sample.labelled}
        unseen = self.forecast.suggestions.keys() - self.forecast.learned - labelled
        others = (s for s in self._free((UNSPLIT, "train")) if s.digest in unseen and not self._finished_part(s))
        return next(self._free((split,)), None) or next(others, None)

    def _in_teaching_order(self) -> Iterator[Sample]:
        """A photograph of which a part is done comes first."""
        pool = {sample.digest: sample for sample in self.unlabelled if sample.split not in HELD_OUT}
        begun = {offer.photograph.digest for offer in self._finished if offer.part}
        for digest in sorted(self.forecast.suggestions, key=lambda digest: digest not in begun):
            if digest in pool and all(offer.photograph.digest != digest for offer in self._open):
                yield pool[digest]

    def _prelabelled(self, offer: Offer) -> Offer:
        sample = offer.photograph
        drawn: list[Box] = []
        suggested = self.forecast.suggestions[sample.digest or ""]
        if (begun := self._finished_part(sample)) and begun.part:
            boxes = parts.on_photograph(self.intake.receipts[begun.number].boxes, begun.part, sample)
            drawn, suggested = parts.joined(boxes, suggested, begun.part)
        return replace(offer, drawn=tuple(drawn), suggested=tuple(suggested), model=self.forecast.model)

    def _name(self, offer: Offer) -> str:
        """Its photograph's name now, which may not be the one on the page."""
        names = self._names.get(offer.photograph.digest, [offer.photograph.name])
        return offer.photograph.name if offer.photograph.name in names else names[0]

    def _efforts(self, offers: Iterable[Offer]) -> list[Effort]:
        efforts = []
        for offer in offers:
            receipt = self.intake.receipts[offer.number]
            name = offer.page.sample.name if offer.part else self._name(offer)
            efforts.append(Effort(name, len(receipt.boxes), receipt.edits, bool(offer.model)))
        return efforts

    @property
    def _changed(self) -> list[Offer]:
        """Finished pages that were changed since, and wait to be finished again."""
        return [o for o in self._finished if o.number in self.intake.unticked and o.photograph.digest in self._names]

    @property
    def is_dense(self) -> bool:
        return any(len(receipt.boxes) >= parts.DENSE for receipt in self.intake.receipts.values())

    @property
    def _remaining(self) -> int:
        return sum(not sample.labelled for sample in self.dataset.samples)

    def progress(self) -> str:
        """What the window shows."""
        remaining = self._remaining
        text = progress_text(len(self.dataset.samples) - remaining, remaining, self._efforts(self._finished))
        if changed := self._changed:
            return f"{text} Changed, but not saved until you press {DONE_KEY}: {', '.join(map(self._name, changed))}."
        return text if remaining else f"{text} You can close this window."

    def result(self) -> Labelling:
        efforts, run, remaining = tuple(self._efforts(self._finished)), self.work.run, self._remaining
        message = "cannot be decoded, so it is not offered. Replace or remove it."
        unreadable = (self._names[digest][0] for digest in self.forecast.unreadable if digest in self._names)
        broken = (Finding("unreadable-image", "warning", name, message) for name in unreadable)
        return Labelling(
            folder=str(self.work.pages),
            files={offer.page.file: self._name(offer) for offer in (*self._changed, *self.waiting)},
            done=len(self.dataset.samples) - remaining,
            remaining=remaining,
            run=str(run.folder) if run else None,
            edits=efforts,
            still_pays=still_pays(efforts),
            findings=(*self.dataset.findings, *self.findings, *broken),
        )
