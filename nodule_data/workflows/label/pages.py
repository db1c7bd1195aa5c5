"""The pages that the person gets: an image and a Labelme file, and a record of what was on it."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from nodule_data.annotation import open_pages
from nodule_data.annotation.fix_folder import Page, image_names, write_image
from nodule_data.annotation.journal import read_if_there
from nodule_data.annotation.open_pages import DONE
from nodule_data.converters.labelme.writer import encode
from nodule_data.dataset.model import Box, Dataset, Sample, Transform
from nodule_data.system import records
from nodule_data.system.held_files import delete_file
from nodule_data.system.output import write_file
from nodule_data.workflows.label.work import Work


class Offer(records.Record, tag="offer"):
    number: int
    page: Page  # its sample is what the person sees: the photograph, or a part of it
    photograph: Sample
    split: str = "train"  # a page for val or test has no suggestions
    part: Transform | None = None
    suggested: tuple[Box, ...] = ()
    drawn: tuple[Box, ...] = ()  # by the person, on a part of this photograph
    model: str = ""  # empty: no model had a say

    @property
    def shown(self) -> tuple[Box, ...]:
        return (*self.drawn, *self.suggested)

    def encoded(self) -> bytes:
        """Its Labelme file."""
        return encode(replace(self.page.sample, boxes=self.shown, extra={"flags": {DONE: False}}), self.page.image)


def page_for(number: int, sample: Sample, note: str = "") -> Page:
    """Labelme lists files by name, so the name starts with the number."""
    return Page(f"{number:04}_{note}{image_names([sample])[0]}", sample)


class Pages:
    """A page exists from when its Labelme file does. That is written last and deleted first."""

    def __init__(self, work: Work) -> None:
        self._work = work
        loaded = (records.load(path, Offer) for path in work.offers.glob("[0-9]*.json"))
        self._offers = {offer.number: offer for offer in sorted(loaded, key=lambda offer: offer.number)}

    @property
    def offers(self) -> Sequence[Offer]:
        """In order, also those whose file the person has deleted."""
        return list(self._offers.values())

    @property
    def next_number(self) -> int:
        return max(self._offers, default=0) + 1

    def file(self, offer: Offer) -> Path:
        return self._work.pages / offer.page.file

    def strays(self) -> list[str]:
        """The Labelme files in the folder that are no page's."""
        own = {offer.page.file for offer in self.offers}
        return sorted(path.name for path in self._work.pages.glob("[!.]*.json") if path.name not in own)

    def _record(self, offer: Offer) -> Path:
        return self._work.offers / f"{offer.number:04}.json"

    def add(self, offer: Offer, dataset: Dataset) -> None:
        records.save(self._record(offer), offer, indent=False)
        write_image(self._work.pages, offer.page, dataset)
        write_file(self.file(offer), offer.encoded())
        self._offers[offer.number] = offer

    def is_untouched(self, offer: Offer) -> bool:
        return not open_pages.was_opened(self.file(offer)) and read_if_there(self.file(offer)) == offer.encoded()

    def renew(self, offer: Offer) -> None:
        """Give a page other suggestions, unless the person has been at it."""
        with open_pages.locked(self._work.pages):
            if offer != (old := self._offers[offer.number]) and self.is_untouched(old):
                delete_file(self.file(offer))
                records.save(self._record(offer), offer, indent=False)
                write_file(self.file(offer), offer.encoded())
                self._offers[offer.number] = offer

    def withdraw(self, offer: Offer) -> None:
        """Take a page away, unless the person has been at it and has not deleted its file."""
        with open_pages.locked(self._work.pages):
            if self.is_untouched(offer) or not self.file(offer).exists():
                for path in (self.file(offer), self._work.pages / offer.page.image, self._record(offer)):
                    delete_file(path)
                open_pages.forget(self.file(offer))
                del self._offers[offer.number]

    def reopen(self, offer: Offer) -> None:
        """Take the flag `done` off a page. Its shapes stay."""
        if data := read_if_there(self.file(offer)):
            document = msgspec.json.decode(data)
            document["flags"][DONE] = False
            write_file(self.file(offer), msgspec.json.format(msgspec.json.encode(document)))
