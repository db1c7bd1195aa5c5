"""A dataset that is being edited, and the habits that its new labels follow."""

import os
from dataclasses import dataclass
from functools import cached_property

from nodule_data.converters.edits.changes import Files
from nodule_data.converters.tree import stem
from nodule_data.dataset.model import Dataset, Sample
from nodule_data.dataset.options import ReadOptions


@dataclass
class Target:
    path: str  # as it was read: a folder, a COCO file or a YAML file
    dataset: Dataset  # as it reads now
    options: ReadOptions
    files: Files

    @cached_property
    def _annotated(self) -> dict[str, Sample]:
        return {os.path.dirname(s.image): s for s in reversed(self.dataset.samples) if s.origin.annotation}

    def neighbour(self, sample: Sample) -> Sample | None:
        """An annotated image in the same folder, else in the closest one."""
        folder = os.path.dirname(sample.image)
        if folder in self._annotated or not self._annotated:
            return self._annotated.get(folder)
        return max(
            self._annotated.values(),
            key=lambda other: (
                sum(map(str.__eq__, other.image.split(os.sep), folder.split(os.sep))),
                other.split == "train",
            ),
        )

    def sidecar_path(self, sample: Sample, extension: str) -> str:
        """Where an image's first annotation goes: as its neighbours have theirs, else beside it."""
        folder = os.path.dirname(sample.image)
        if other := self.neighbour(sample):
            images, notes = (
                os.path.dirname(path).split(os.sep) for path in (other.image, other.origin.annotation or "")
            )
            own = folder.split(os.sep)
            if own == images:
                own = notes
            elif len(images) == len(notes):  # parallel trees, as images/train and labels/train
                swaps = {(depth, a): b for depth, (a, b) in enumerate(zip(images, notes, strict=True))}
                own = [swaps.get(place, place[1]) for place in enumerate(own)]
            folder = os.sep.join(own)
        return os.path.join(folder, stem(sample.image) + extension)
