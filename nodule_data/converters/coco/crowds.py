"""Which annotations with `iscrowd` are crowds. Many tools set it on single defects, which would then not be learned."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from nodule_data.converters.coco.document import Annotation, Document
from nodule_data.converters.drafts import finite
from nodule_data.system.findings import Finding

_LARGEST_SINGLE = 4  # times the box area of a typical defect of its class


def single_defects(document: Document, name: str) -> Iterator[Finding]:
    """Clear `iscrowd` where it does not mean a crowd, and say what was decided."""
    records = document.annotations or []
    marked = [record for record in records if record.iscrowd and not record.ignore]
    if not marked:
        return
    if other := next((record.iscrowd for record in marked if record.iscrowd != 1), None):
        singles, reason = marked, f"It holds values such as {other:g}, so it does not mark crowds here"
    else:
        typical = _typical_areas(records)
        singles = [record for record in marked if _is_single(record, typical.get(record.category_id))]
        reason = "CVAT and Datumaro set it on every mask"
    for record in singles:
        record.iscrowd = 0
    if singles:
        message = f"{len(singles):,} shapes with iscrowd are read as single defects. {reason}."
        yield Finding("not-crowd", "warning", name, message)
    if crowds := len(marked) - len(singles):
        message = f"{crowds:,} shapes are crowds: not learned and not scored. For single defects, set iscrowd to 0."
        yield Finding("crowd", "warning", name, message)


def _area(record: Annotation) -> float:
    with suppress(TypeError, ValueError):  # a bad box is reported when it is read
        _, _, width, height = finite(record.bbox)
        return abs(width * height)
    return 0.0


def _typical_areas(records: list[Annotation]) -> dict[object, float]:
    areas = defaultdict(list)
    for record in records:
        if not record.iscrowd:
            areas[record.category_id].append(_area(record))
    return {category: sorted(values)[len(values) // 2] for category, values in areas.items()}


def _is_single(record: Annotation, typical: float | None) -> bool:
    """An outline from CVAT or Datumaro, or any one connected region that is no larger than a defect may be."""
    if not record.segmentation:
        return False
    if isinstance(record.attributes, dict):
        return True
    if typical and _area(record) > _LARGEST_SINGLE * typical:
        return False
    if isinstance(record.segmentation, dict):
        from nodule_data.dataset.masks import count_regions

        with suppress(ValueError):
            return count_regions(record.segmentation) == 1
    return isinstance(record.segmentation, list) and len(record.segmentation) == 1
