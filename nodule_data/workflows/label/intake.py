"""Finished pages become labels beside the photographs. A page's receipt is written in the same step of the journal."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from nodule_data.annotation import journal, open_pages
from nodule_data.annotation.credit import credited
from nodule_data.annotation.edits import NEW, Edits, ImageEdits
from nodule_data.annotation.journal import Rewrite, read_if_there
from nodule_data.annotation.open_pages import DONE
from nodule_data.annotation.plan import Plan, plan_fixes
from nodule_data.annotation.returned import read_saved
from nodule_data.converters.tree import Tree
from nodule_data.converters.yolo.undo import lists_in_use
from nodule_data.dataset.identity import digest_of
from nodule_data.dataset.model import Box, Dataset
from nodule_data.runs.images import stamp
from nodule_data.system import records
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.workflows.label.effort import count_edits
from nodule_data.workflows.label.pages import Offer, Pages
from nodule_data.workflows.label.work import Work


class Receipt(records.Record, tag="receipt"):
    """A page as it was last taken in."""

    digest: str  # of its Labelme file
    boxes: tuple[Box, ...]  # in the page's frame
    edits: int


Finished = tuple[Offer, Receipt]


class Intake:
    def __init__(self, work: Work, pages: Pages) -> None:
        self._work, self._pages = work, pages
        self._stamps: dict[int, str] = {}  # of each page's file when it was last looked at
        self._held_back: list[Offer] = []  # finished, but their labels could not be written
        self.receipts = self._load_receipts()
        self.unticked: set[int] = set()  # pages that were taken in, and whose flag was taken off since

    def _file(self, offer: Offer) -> Path:
        return self._work.store / f"receipt-{offer.number:04}.json"

    def _load_receipts(self) -> dict[int, Receipt]:
        files = {offer.number: self._file(offer) for offer in self._pages.offers}
        return {number: records.load(file, Receipt) for number, file in files.items() if file.exists()}

    def take(self, dataset: Dataset) -> tuple[list[Offer], list[Finding]]:
        """Take in the pages that were finished, or changed after that. The findings say why one was not."""
        message = "was not made by `label`, so it is not used. If it was renamed, give it its old name again."
        findings = [Finding("not-sent", "warning", name, message) for name in self._pages.strays()]
        stamps = {offer.number: stamp(str(self._pages.file(offer))) for offer in self._pages.offers}
        changed = [offer for offer in self._pages.offers if stamps[offer.number] != self._stamps.get(offer.number)]
        changed += [offer for offer in self._held_back if changed and offer not in changed]  # the cause may have passed
        with open_pages.locked(self._work.pages):
            finished = list(self._finished(changed, findings))
        candidates, plan = finished, self._plan(finished, dataset)
        if _conflicts(plan):  # one page must not hold the others back
            finished, plan = [], Plan()
            for one in candidates:
                findings += (conflicts := _conflicts(longer := self._plan([*finished, one], dataset)))
                if not conflicts:
                    finished, plan = [*finished, one], longer
        if finished:
            files = ((self._file(offer), records.encode(receipt, indent=False)) for offer, receipt in finished)
            receipts = [Rewrite(path, read_if_there(path), new) for path, new in files]
            journal.commit(self._work.store, [*plan.rewrites, *receipts], plan.roots)
            self.receipts |= {offer.number: receipt for offer, receipt in finished}
        if changed:
            self._held_back = [one[0] for one in candidates if one not in finished]
        self._stamps = stamps
        return [offer for offer, _ in finished], [replace(finding, severity="warning") for finding in findings]

    def _finished(self, offers: Sequence[Offer], findings: list[Finding]) -> Iterator[Finished]:
        tree = None
        for offer in offers:
            path, earlier = self._pages.file(offer), self.receipts.get(offer.number)
            data = read_if_there(path)
            self.unticked.discard(offer.number)
            if data is None or (earlier.digest == digest_of(data) if earlier else data == offer.encoded()):
                continue
            tree = tree or Tree(str(self._work.pages))
            saved = read_saved(tree, str(path), offer.page, findings)
            if saved and _is_done((saved.extra or {}).get("flags")):
                drawn = [replace(box, id=NEW, made_by=None) for box in saved.boxes]
                own = replace(offer.page.sample, boxes=offer.drawn)
                boxes = credited(drawn, own, offer.suggested, offer.model)
                yield offer, Receipt(digest_of(data), boxes, count_edits(offer.shown, boxes))
            elif earlier:
                self.unticked.add(offer.number)

    def _plan(self, finished: Sequence[Finished], dataset: Dataset) -> Plan:
        """A part of a photograph is no label: all the rest would pass for free of defects."""
        images = []
        for offer, receipt in finished:
            if offer.part is None:
                earlier = self.receipts.get(offer.number)
                sent = replace(offer.photograph, boxes=earlier.boxes if earlier else ())
                images.append(ImageEdits(sent, receipt.boxes, good=True))
        try:
            return plan_fixes(Edits("", dataset, tuple(images)), self._work.store)
        except NoduleError as error:
            return Plan(findings=[Finding("not-saved", "error", finished[-1][0].page.file, str(error))])

    def undo(self) -> list[Offer]:
        """Take back the last pages that were taken in together. They keep their shapes, and lose the flag `done`."""
        if not journal.undo(self._work.store, lists_in_use)[0]:
            raise NoduleError(f"{self._work.folder}: nothing that was labelled from here is left to undo.")
        before, self.receipts = self.receipts, self._load_receipts()
        undone = [offer for offer in self._pages.offers if before.get(offer.number) != self.receipts.get(offer.number)]
        for offer in undone:
            self._pages.reopen(offer)
        self.unticked |= {offer.number for offer in undone} & self.receipts.keys()
        return undone


def _is_done(flags: object) -> bool:
    return isinstance(flags, dict) and flags.get(DONE) is True


def _conflicts(plan: Plan) -> list[Finding]:
    return [finding for finding in plan.findings if finding.severity == "error"]
