"""Turn changes to a source's boxes into new contents for its files."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from nodule_data.converters.class_names import spellings
from nodule_data.converters.coco import editor as coco
from nodule_data.converters.edits.changes import Change, Files, ImageChanges
from nodule_data.converters.edits.target import Target
from nodule_data.converters.labelme import editor as labelme
from nodule_data.converters.read import read_with_errors
from nodule_data.converters.voc import editor as voc
from nodule_data.converters.yolo import editor as yolo
from nodule_data.dataset.model import Box, Dataset
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import NoduleError

EDITORS = {"labelme": labelme.edit, "voc": voc.edit, "coco": coco.edit, "yolo": yolo.edit}


def edit_source(path: str, dataset: Dataset, options: ReadOptions, images: Sequence[ImageChanges]) -> Files:
    """`dataset` is what `path` reads as under `options`, and the changes are in its class names."""
    own = _own_names(path, dataset, options)

    def spelt(box: Box | None) -> Box | None:
        return box and replace(box, label=own.get(box.label, box.label))

    images = [ImageChanges(sample, [Change(*map(spelt, change)) for change in changes]) for sample, changes in images]
    target = Target(path, dataset, options, Files(options.encoding))
    try:
        EDITORS[dataset.format](target, images)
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
