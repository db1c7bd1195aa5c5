"""Images with no shapes. One counts as free of defects only on evidence, and if nothing speaks against that."""

from functools import partial

from msgspec.structs import replace

from nodule_data.converters.drafts import DOUBTED, Contents, Draft, Reading, doubt_message
from nodule_data.converters.tree import Tree
from nodule_data.converters.unread_files import UnreadFiles
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding
from nodule_data.system.parallel import map_processes

_ADVICE = "pass --unlabelled good"


def with_unlabelled(
    tree: Tree, format: str, contents: Contents, unread: UnreadFiles, options: ReadOptions
) -> tuple[list[Reading], list[Finding]]:
    """The reader's readings and those of the other images, less the images that are left out."""
    claimed = {reading.image for reading in contents.readings}.union(contents.used)
    images = [image for image in (contents.presumed_good if tree.only else tree.images) if image not in claimed]
    readings: list[Reading] = []
    listed: list[Reading] = []  # but with no word on their defects
    for reading in contents.readings:
        if reading.sample and not reading.sample.boxes:
            reading = _unless_doubted(tree, reading, unread, options)
        is_listed = reading.sample and not reading.sample.labelled and not reading.is_doubted
        (listed if is_listed else readings).append(reading)
    if not images and not listed:
        return readings, []
    images = [image for image in images if image not in unread.formats]  # a mask is an annotation
    elsewhere = unread.beside | unread.with_shapes
    presumed, findings = _presumed_good(tree, contents, set(images) - elsewhere.keys(), options)
    reported = set(contents.presumed_good) if findings else set()

    def is_good(image: str | None) -> bool:
        return image not in elsewhere and (options.unlabelled == "good" or image in presumed)

    def leave_out(image: str) -> None:
        if image in elsewhere:
            message = f"may be labelled in {tree.name(elsewhere[image])}, which is not read: left out."
            findings.append(Finding("unlabelled", "warning", tree.name(image), message))
        elif image not in reported:
            message = f"has no annotation: left out. If it shows no defect, {_ADVICE}."
            findings.append(Finding("unlabelled", "warning", tree.name(image), message))

    wanted = [image for image in images if options.unlabelled == "keep" or is_good(image)]
    for image in sorted(set(images).difference(wanted)):
        leave_out(image)
    for reading in listed + map_processes(partial(_read_bare, tree, options, format), wanted, "Reading the others"):
        if reading.sample is None or options.unlabelled == "keep" or is_good(reading.image):
            reading.sample = reading.sample and replace(reading.sample, labelled=is_good(reading.image))
            readings.append(reading)
        else:
            leave_out(reading.sample.image)
    return readings, findings


def _unless_doubted(tree: Tree, reading: Reading, unread: UnreadFiles, options: ReadOptions) -> Reading:
    """For an image with an empty annotation. Not even `--unlabelled good` makes it good against a sign of a defect."""
    sample = reading.sample
    if sample and sample.labelled and (other := unread.with_shapes.get(sample.image)):
        message = doubt_message(f"may have some in {tree.name(other)}, which is not read")
        findings = (*reading.findings, Finding(DOUBTED, "warning", sample.name, message))
        reading = replace(reading, sample=replace(sample, labelled=False), findings=findings)
    return replace(reading, sample=None) if reading.is_doubted and options.unlabelled != "keep" else reading


def _presumed_good(
    tree: Tree, contents: Contents, bare: set[str], options: ReadOptions
) -> tuple[set[str], list[Finding]]:
    """The images that are good by the format's rule, unless it looks as if their label files were lost."""
    images = [image for image in contents.presumed_good if image in bare]
    if not images or options.unlabelled == "good":
        return set(), []
    if any(finding.code == "missing-image" for reading in contents.readings for finding in reading.findings):
        return set(), []  # a label file without an image may be theirs, under another name
    annotated = sum(reading.image is not None for reading in contents.readings)
    count = f"{len(images):,} of {len(images) + annotated:,} images, such as this one, have no label file"
    if len(images) <= annotated:
        message = f"{count}: taken as free of defects. If they only wait for labels, move them away."
        return set(images), [Finding("no-label-file", "warning", tree.name(images[0]), message)]
    message = f"{count}. Were the labels not all copied? If these images show no defect, {_ADVICE}."
    severity = "warning" if options.unlabelled == "keep" else "error"
    return set(), [Finding("no-label-file", severity, tree.name(images[0]), message)]  # type: ignore[arg-type]


def _read_bare(tree: Tree, options: ReadOptions, format: str, image: str) -> Reading:
    def fill(draft: Draft) -> None:
        draft.image, draft.split = image, tree.split_of(image)

    return Draft(tree, options, format, None).read(fill)
