"""Everything that is wrong with a dataset, and what it holds."""

from collections.abc import Iterator

from msgspec.structs import replace

from nodule_data.converters.read import Data, read_dataset, read_with_errors
from nodule_data.curation.audit.blanks import blank_images
from nodule_data.curation.audit.checks import Evidence, check_labels
from nodule_data.curation.audit.copies import copy_findings, find_families
from nodule_data.curation.audit.result import Audit
from nodule_data.curation.split.groups import REASONS, Grouping, find_groups
from nodule_data.dataset.model import SPLIT_ORDER, Dataset
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.output import StrPath


def audit(
    data: Data,
    imgsz: int = 640,
    group: str | None = None,
    report: StrPath | None = None,
    *,
    options: ReadOptions | None = None,
) -> Audit:
    """Check images, labels and splits. Problems are returned as findings, not raised.

    `imgsz` is the input size that training would use. Matches of the regex `group` must not span splits.
    `report` names an HTML file to write.
    """
    if imgsz < 1:
        raise NoduleError(f"--imgsz {imgsz}: not an input size. Give the long side in pixels, such as 640.")
    dataset = _read_all(data, options or ReadOptions())
    group = group or dataset.recipe.get("split", {}).get("group")
    grouping = find_groups(dataset.samples, group, dataset.intensity, dataset.sources)
    by_file = dataset.by_finding()
    # Our readers mend an image that is listed in two splits, but other tools will not.
    read = (
        replace(f, severity="error") if f.code == "leakage" and data is not dataset else f for f in dataset.findings
    )
    evidence = [
        *(Evidence(f, (by_file[f.file],) if f.file in by_file else ()) for f in read),
        *map(Evidence, (*grouping.unreadable.values(), *grouping.findings)),
        *_leaks(dataset, grouping),
        *copy_findings(dataset.samples, grouping.links),
        *blank_images(dataset, grouping.flat),
        *check_labels(dataset, imgsz),
    ]
    evidence.sort(key=lambda item: ("error", "warning", "info").index(item.finding.severity))
    result = Audit(dataset, tuple(evidence), find_families(dataset.samples, grouping.links))
    if report:
        from nodule_data.curation.audit.page import write_report

        write_report(result, report)
    return result


def _read_all(data: Data, options: ReadOptions) -> Dataset:
    """Read past bad files, whose findings stay errors unless `options.skip_bad` accepts losing them."""
    options = replace(options, unlabelled="good" if options.unlabelled == "good" else "keep")
    dataset = None if options.skip_bad else read_with_errors(data, options)
    return dataset if dataset and dataset.samples else read_dataset(data, options)  # which says why there are none


def _leaks(dataset: Dataset, grouping: Grouping) -> Iterator[Evidence]:
    """One finding for each image whose group has a member in a more held-out split."""
    samples = dataset.samples
    ranks = [SPLIT_ORDER.index(s.split) if s.labelled and s.split in SPLIT_ORDER else -1 for s in samples]
    held_out: dict[int, int] = {}
    for index, group in enumerate(grouping.groups):
        if ranks[index] > ranks[held_out.setdefault(group, index)]:
            held_out[group] = index
    direct = {
        low: (high, REASONS[reason])
        for first, second, reason in grouping.links
        for low, high in ((first, second), (second, first))
        if ranks[low] < ranks[high]
    }
    for index, group in enumerate(grouping.groups):
        if 0 <= ranks[index] < ranks[held_out[group]]:
            other, relation = direct.get(index, (held_out[group], "belongs, through other copies, with"))
            sample, twin = samples[index], samples[other]
            message = (
                f"is in {sample.split}, but {relation} {twin.name} in {twin.split}, so the scores are too good. "
                "Run `nodule-data split`."
            )
            yield Evidence(Finding("leakage", "error", sample.name, message), (sample, twin))
