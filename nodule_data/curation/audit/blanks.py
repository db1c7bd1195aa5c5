"""Images that show nothing and yet carry boxes: a covered lens, a failed export, a placeholder."""

from collections.abc import Iterator, Sequence

import cv2

from nodule_data.curation.audit.checks import Evidence
from nodule_data.dataset.model import Dataset, Sample
from nodule_data.dataset.pixels import load_image
from nodule_data.system.findings import Finding
from nodule_data.system.parallel import map_threads

# After light smoothing, sensor noise spans this many of its standard deviations, and never less than this many levels.
_NOISE_SPAN, _LEAST_SPAN = 12, 3
_MAX_NOISE = 3


def blank_images(dataset: Dataset, flat: Sequence[int]) -> Iterator[Evidence]:
    """`flat` are the positions of the images that show nothing when they are small. Each is looked at in full."""

    def is_blank(sample: Sample) -> bool:
        smooth = cv2.blur(load_image(sample, dataset.intensity), (3, 3))
        noises = cv2.meanStdDev(smooth)[1].ravel()
        spans = (high - low for low, high, _, _ in map(cv2.minMaxLoc, cv2.split(smooth)))
        return all(
            noise <= _MAX_NOISE and span <= max(_NOISE_SPAN * noise, _LEAST_SPAN)
            for noise, span in zip(noises, spans, strict=True)
        )

    suspects = [dataset.samples[index] for index in flat if dataset.samples[index].boxes]
    for sample, blank in zip(suspects, map_threads(is_blank, suspects, "Looking at blank images"), strict=True):
        if blank:
            boxes = "a box" if len(sample.boxes) == 1 else f"{len(sample.boxes):,} boxes"
            message = f"is blank, but has {boxes}. Put the real image back, or delete it with its labels."
            yield Evidence(Finding("blank-image", "warning", sample.name, message), (sample,))
