"""Masks. An image is free of defects if its mask is empty, or if it has none and lies in a folder such as `good`."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from nodule_data.converters.drafts import Contents, Draft, Reading
from nodule_data.converters.listed_images import DEFECT
from nodule_data.converters.masks import pairs
from nodule_data.converters.masks.legend import Legend, read_legend
from nodule_data.converters.tree import Tree
from nodule_data.dataset.geometry import shape_bounds
from nodule_data.dataset.model import IGNORED, Box, Shape
from nodule_data.dataset.options import ReadOptions
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.parallel import map_threads

if TYPE_CHECKING:
    import numpy as np

    from nodule_data.converters.masks.pixels import Mask

_WHITE = 255
_MOST_UNNAMED = 16  # more values than this, with no names, are the shades of a soft edge
_SAMPLE = 16
_NEARLY_ALL = 0.9


class _Rules(NamedTuple):
    """What holds for all masks of a source."""

    legend: Legend
    has_good_folder: bool
    greys: tuple[int, ...] | None  # the grey values that stand for classes. None: a mask is on or off


class _Job(NamedTuple):
    image: str | None
    masks: list[str]
    problem: str = ""


def recognises(path: str) -> bool:
    """A broken picture may be a mask. It is reported when it is read."""
    from nodule_data.converters.masks.pixels import load_mask

    with suppress(NoduleError):
        return load_mask(path).is_flat
    return True


def _class_greys(greys: set[int], legend: Legend) -> tuple[int, ...] | None:
    """Judged over all masks: alone, one with only 0 and 255 may be a defect, or an ignored region."""
    between = greys - {_WHITE}
    is_counted = _WHITE not in greys and max(greys, default=0) <= len(greys)
    is_soft = len(between) > max(_MOST_UNNAMED, len(legend.names)) and not is_counted
    return None if is_soft or not between else tuple(sorted(greys))


def _class_of_file(tree: Tree, path: str, rules: _Rules, names: dict[int, str]) -> str:
    """For a mask that only tells defect from background. Folders may as well be lots, so they need a sign."""
    folder = None if pairs.in_good_folder(tree, path) else pairs.folder_name(tree, path)
    if len(names) == 1:
        return next(iter(names.values()))
    is_class = rules.has_good_folder or folder in names.values() or pairs.is_sorted_by_class(tree, path)
    return folder if folder and is_class else DEFECT


def _layers(
    draft: Draft, path: str, mask: "Mask", used: list[int], rules: _Rules
) -> Iterator[tuple[str, "np.ndarray"]]:
    """Each class in the mask, with its pixels."""
    from nodule_data.converters.masks.pixels import over_half

    names, colours = rules.legend.for_mask(path)
    if mask.kind == "grey" and rules.greys is None:
        inside, has_faint_mark = over_half(mask.values, used[-1])
        if has_faint_mark:
            draft.note("faint-mark", "warning", "has a mark of less than half the brightness: read as a defect.")
        yield _class_of_file(draft.tree, path, rules, names), inside
        return
    if mask.kind == "colour" and len(used) > max(_MOST_UNNAMED, len(colours)):
        raise ValueError(f"it has {len(used):,} colours. Save it with one colour per class, and no soft edges")
    for value in used:
        colour = value if mask.kind == "colour" else mask.palette[value] if mask.palette else None
        if colour in colours:
            label = colours[colour]
        elif mask.kind == "colour":
            if colours:
                raise ValueError(f"its colour #{value:06x} is not in the list of classes. Add it there")
            label = f"#{value:06x}"
        elif value in names:
            label = names[value]
        elif value == _WHITE and (mask.kind == "palette" or max({*used, *(rules.greys or ())} - {_WHITE}) < 64):
            draft.note("ignored-region", "warning", "its pixels of value 255 are a region to ignore, as in Pascal VOC.")
            label = IGNORED
        elif names:
            raise ValueError(f"its value {value} is not among the {len(names)} classes, which count from 1")
        else:
            label = _class_of_file(draft.tree, path, rules, names) if rules.greys == (1,) else str(value)
        if label:
            yield label, mask.values == value


def _fill(job: _Job, rules: _Rules, greys: set[int], draft: Draft) -> None:
    import numpy as np

    from nodule_data.converters.masks.pixels import load_mask, regions

    tree = draft.tree
    found: dict[tuple[str, Shape], None] = {}  # two masks of one image may repeat a region
    draft.image, draft.split = job.image, tree.split_of(job.image)
    if job.problem:
        raise ValueError(job.problem)
    for path in job.masks:
        draft.annotation, mask = path, load_mask(path)
        if not mask.is_flat:
            raise ValueError("it is named as a mask, but looks like a photograph. Move or rename it")
        height, width = mask.values.shape
        if (width, height) != draft.header[:2]:
            draft.declared = width, height
            return
        used = mask.used_values()
        greys.update(used if mask.kind == "grey" else ())
        for label, inside in _layers(draft, path, mask, used, rules) if used else ():
            found |= {(label, shape): None for shape in regions(inside)}
            if np.count_nonzero(inside) > _NEARLY_ALL * inside.size:
                draft.note("mostly-defect", "warning", f"nearly all of it is {label!r}. The background must be black.")
    draft.boxes = [Box(label, shape_bounds(shape), i, (shape,)) for i, (label, shape) in enumerate(found)]
    draft.shape_count = len(found)
    if job.masks and not found and rules.has_good_folder and not pairs.in_good_folder(tree, job.image or ""):
        draft.note("empty-mask", "warning", "is empty, though it is not among the good images: read as good.")


def _read_job(tree: Tree, options: ReadOptions, rules: _Rules, job: _Job) -> tuple[Reading, set[int]]:
    """The reading, and the grey values that it met."""
    greys: set[int] = set()
    draft = Draft(tree, options, "masks", job.masks[0] if job.masks else None)
    return draft.read(partial(_fill, job, rules, greys)), greys


def _jobs(tree: Tree, masks: list[str]) -> list[_Job]:
    jobs, by_image, all_masks = [], defaultdict(list), frozenset(masks)
    for mask in masks:
        try:
            if image := pairs.image_of(tree, mask, all_masks):
                by_image[image].append(mask)
            else:
                jobs.append(_Job(None, [mask]))
        except ValueError as error:
            jobs.append(_Job(None, [mask], str(error)))
    return jobs + [_Job(image, own) for image, own in by_image.items()]


def read(tree: Tree, options: ReadOptions) -> Contents:
    legend, masks = read_legend(tree, options), pairs.candidates(tree)
    unnamed = [path for path in masks if not pairs.is_named_mask(tree, path)]
    looks = map_threads(recognises, unnamed, "Looking at the pictures")
    photographs = {path for path, is_mask in zip(unnamed, looks, strict=True) if not is_mask}
    masks = [path for path in masks if path not in photographs]
    # Pascal VOC numbers the instances in a second set of masks, whose values are no classes.
    instances = {path for path in masks if "/segmentationobject/" in f"/{tree.name(path).lower()}"}
    jobs = [
        job._replace(masks=own) for job in _jobs(tree, masks) if (own := [m for m in job.masks if m not in instances])
    ]
    claimed = {job.image for job in jobs}.union(masks)
    good = [image for image in tree.images if pairs.in_good_folder(tree, image)]
    rules = _Rules(legend, bool(good), None)

    def read_all(chosen: list[_Job], rules: _Rules) -> tuple[list[Reading], _Rules]:
        results = map_threads(partial(_read_job, tree, options, rules), chosen, "Reading masks")
        greys = set().union(*(greys for _, greys in results))
        return [reading for reading, _ in results], rules._replace(greys=_class_greys(greys, legend))

    # A few masks nearly always tell what the values mean. If the rest tell otherwise, all are read again.
    _, presumed = read_all(jobs[:: 1 + len(jobs) // _SAMPLE], rules)
    jobs += [_Job(image, []) for image in good if masks and image not in claimed]
    readings, rules = read_all(jobs, presumed)
    if rules.greys != presumed.greys:
        readings, _ = read_all(jobs, rules)
    findings = list(_notes(tree, readings, legend, instances))
    return Contents(readings, dict(enumerate(legend.names, 1)), findings, [*masks, *legend.colours])


def _notes(tree: Tree, readings: list[Reading], legend: Legend, instances: set[str]) -> Iterator[Finding]:
    if instances:
        message = f"is not read, nor are the others of its {len(instances):,}. Defects that touch are read as one."
        yield Finding("unread-file", "warning", tree.name(min(instances)), message)
    unnamed = {
        b.label: r.annotation for r in readings if r.sample for b in r.sample.boxes if b.label not in legend.names
    }
    unnamed.pop(IGNORED, None)
    if unnamed:
        message = f"no list names the classes {', '.join(sorted(unnamed)):.200}. To name or merge them, use --rename."
        yield Finding("unnamed-class", "info", tree.name(unnamed[min(unnamed)] or ""), message)
