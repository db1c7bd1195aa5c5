"""Read a Labelme folder of fixes back."""

import os
from pathlib import Path

from nodule_data.annotation import fix_folder as layout
from nodule_data.annotation.edits import Edits, ImageEdits
from nodule_data.annotation.fix_folder import Page
from nodule_data.annotation.returned_page import read_page
from nodule_data.converters.labelme.reader import read_file
from nodule_data.converters.tree import Tree
from nodule_data.dataset.model import Sample
from nodule_data.dataset.options import ReadOptions
from nodule_data.system import records
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.output import MANIFEST, StrPath
from nodule_data.system.progress import track

_OPTIONS = ReadOptions(need_images=False)


def folder_edits(folder: StrPath) -> Edits:
    """What came back. A file that is missing says nothing about its image."""
    sent = records.load(Path(folder, MANIFEST), layout.Sent)
    tree = Tree(os.path.realpath(folder))
    files = {tree.name(path): path for path in tree.annotations(".json")}
    images, findings, waiting = [], [], 0
    for page in track(sent.pages, "Reading the fixes", len(sent.pages)):
        if (path := files.pop(page.file, None)) is None:
            message = f"is missing, so {page.sample.name} stays as it is. To clear an image, delete its shapes."
            findings.append(Finding("not-returned", "warning", page.file, message))
        elif Path(path).read_bytes() == layout.encode_page(page):
            images.append(ImageEdits(page.sample, page.sample.boxes))
            waiting += len(page.suggestions)
        elif returned := read_saved(tree, path, page, findings):
            read = read_page(page, returned, sent.model)
            images.append(read.edits)
            findings += read.findings
            waiting += read.waiting
    findings += [Finding("not-sent", "warning", name, "was not sent for review: skipped.") for name in files]
    if any(finding.severity == "error" for finding in findings):
        raise NoduleError(
            f"{folder}: nothing was changed. Fix those files, or delete them to leave them out.", findings
        )
    if waiting:
        findings.append(Finding("not-accepted", "info", str(folder), f"{waiting:,} suggestions are not accepted."))
    return Edits(sent.batch, sent.data, tuple(images), tuple(findings))


def read_saved(tree: Tree, path: str, page: Page, findings: list[Finding]) -> Sample | None:
    """A page that the reviewer saved. None, with an error among the findings, if it cannot be used."""
    reading = read_file(tree, _OPTIONS, path)
    findings += [finding for finding in reading.findings if finding.code == "degenerate" or finding.severity == "error"]
    if reading.sample is None:
        if not any(finding.severity == "error" for finding in reading.findings):
            findings.append(Finding("bad-annotation", "error", page.file, "is no longer a Labelme file."))
        return None
    if not _is_of(reading.sample, page):
        message = f"is no longer the annotation of {page.image}, at {page.sample.width}x{page.sample.height}."
        findings.append(Finding("other-image", "error", page.file, message))
        return None
    return reading.sample


def _is_of(returned: Sample, page: Page) -> bool:
    same_size = (returned.width, returned.height) == (page.sample.width, page.sample.height)
    return same_size and os.path.splitext(returned.name)[0].lower() == os.path.splitext(page.image)[0].lower()
