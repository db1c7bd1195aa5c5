"""The files that the official set and Datumaro write beside `instances_*.json`, which list its images again."""

import os
import re
from typing import Any

from msgspec import Raw, Struct

from nodule_data.converters.coco.document import Category, Id, Image
from nodule_data.converters.text import decode_json
from nodule_data.converters.tree import Tree
from nodule_data.converters.verdicts import doubtful_tags
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.plurals import counted
from nodule_data.system.text import read_bytes, to_utf8

_WITH_SHAPES = ("stuff", "panoptic")
_WITH_LABELS = (*_WITH_SHAPES, "labels", "person_keypoints")
_TASKS = (*_WITH_LABELS, "captions", "image_info")
_TASK = re.compile(rf"({'|'.join(_TASKS)})(?=_)")


class _Mention(Struct, gc=False):
    image_id: Id
    category_id: Any = None
    segments_info: list[Raw] | None = None


class _Task(Struct):
    images: list[Image] = []
    categories: list[Category] = []
    annotations: list[_Mention] | None = None


def instances_file(path: str) -> str | None:
    """The file that this one goes with, if it is named after another task."""
    folder, name = os.path.split(path)
    return os.path.join(folder, _TASK.sub("instances", name, count=1)) if _TASK.match(name) else None


def read_other_tasks(tree: Tree, instances: str, encoding: str | None) -> tuple[dict[str, str], list[Finding]]:
    """For each `file_name` that has a shape or a class in another task's file, that file. And a finding a file."""
    labelled: dict[str, str] = {}
    findings = []
    folder, own = os.path.split(instances)
    for task in _TASKS if own.startswith("instances_") else ():
        if not os.path.isfile(path := os.path.join(folder, task + own.removeprefix("instances"))):
            continue
        name = tree.name(path)
        images = _labelled_images(path, encoding) if task in _WITH_LABELS else []
        labelled |= dict.fromkeys(images, name)
        if images and task in _WITH_SHAPES:
            message = f"is not read, but has shapes for {counted(len(images), 'image')}. Export them as instances."
            findings.append(Finding("unread-file", "warning", name, message))
        else:
            findings.append(Finding("not-annotation", "info", name, "belongs to another of COCO's tasks: skipped."))
    return labelled, findings


def _labelled_images(path: str, encoding: str | None) -> list[str]:
    try:
        task: _Task = decode_json(to_utf8(read_bytes(path), encoding), _Task)
    except (OSError, ValueError) as error:
        raise NoduleError(f"{path}: cannot be read ({error}). Export it again, or remove it.") from None
    harmless = {str(category.id) for category in task.categories if not doubtful_tags([str(category.name)])}
    ids = {
        str(mention.image_id)
        for mention in task.annotations or ()
        if mention.segments_info or (mention.category_id is not None and str(mention.category_id) not in harmless)
    }
    return [image.file_name for image in task.images if str(image.id) in ids]
