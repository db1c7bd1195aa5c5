"""Turn changes to a source's boxes into new contents for its files."""

import pkgutil
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from nodule_data.converters.class_names import spellings
from nodule_data.converters.edits.changes import Change, Files, ImageChanges
from nodule_data.converters.edits.target import Target
from nodule_data.converters.read import read_with_errors, samples_in_place
from nodule_data.converters.table import FORMATS, format_named
from nodule_data.dataset.model import Box, Dataset
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import NoduleError


def no_editor(format: str) -> str:
    """What to do about a source in a format that cannot be edited."""
    editable = ", ".join(name for name, row in FORMATS.items() if row.editor)
    return (
        f"`apply` cannot edit the format {format}, only {editable}. Make a new source with "
        "`nodule-data convert DATA NEW --to labelme`, and delete nodule-data.json in NEW. Then use NEW for "
        "`annotate` and `train`. For fixes that are made already, pass `--into NEW` to `apply`."
    )


def edit_source(path: str, dataset: Dataset, options: ReadOptions, images: Sequence[ImageChanges]) -> Files:
    """`dataset` is what `path` reads as under `options`, and the changes are in its class names."""
    if (editor := format_named(dataset.format).editor) is None:
        raise NoduleError(f"{path}: {no_editor(dataset.format)}")
    own = _own_names(path, dataset, options)

    def spelt(box: Box | None) -> Box | None:
        return box and replace(box, label=own.get(box.label, box.label))

    images = [ImageChanges(sample, [Change(*map(spelt, change)) for change in changes]) for sample, changes in images]
    if len(dataset.originals) > 1:  # a copy: new labels go among its own files, not among those of its source
        dataset = replace(dataset, samples=samples_in_place(path, options, dataset.format))
    target = Target(path, dataset, options, Files(options.encoding))
    try:
        pkgutil.resolve_name(editor)(target, images)
    except (ValueError, LookupError) as error:
        raise NoduleError(f"{next(reversed(target.files.old), path)}: cannot be edited ({error}).") from error
    return target.files


def _own_names(path: str, dataset: Dataset, options: ReadOptions) -> dict[str, str]:
    """What the source calls each renamed class. Of several names that were merged, the commonest."""
    if not options.rename:
        return {}
    raw = read_with_errors(path, replace(options, rename={}))
    counts = Counter(dict.fromkeys(raw.category_ids.values(), 0))
    counts.update(box.label for sample in raw.samples for box in sample.boxes)
    mapping = spellings(counts, dataset.classes, options.rename)
    return {mapping[name]: name for name, _ in reversed(counts.most_common())}
