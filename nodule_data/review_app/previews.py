"""Image files that a browser can show, for the samples whose own file it cannot."""

import hashlib
import logging
import os
from pathlib import Path

import msgspec

from nodule_data.dataset.model import Dataset, Intensity, Sample
from nodule_data.system.findings import NoduleError
from nodule_data.system.held_files import delete_file, side_file
from nodule_data.system.output import write_file
from nodule_data.system.parallel import map_threads

log = logging.getLogger(__name__)

_JPEG_MAX_SIDE = 65_500


def needs_preview(sample: Sample) -> bool:
    # Browsers differ in which formats' EXIF they obey, so a turned image is always written upright.
    return sample.codec == "TIFF" or sample.deep or sample.embedded or sample.orientation != 1 or bool(sample.transform)


def shown_files(dataset: Dataset, folder: Path) -> list[str]:
    """The file to show for each sample. Previews are made once, and again when their source changes."""
    missing = {sample.image for sample in dataset.samples if not os.path.isfile(sample.image)}
    if missing:
        message = f"{min(missing)}: no such image ({len(missing):,} missing). Was the data moved? Put it back."
        if all(sample.image in missing for sample in dataset.samples):
            raise NoduleError(message)
        log.warning(message)
    wanted = [sample for sample in dataset.samples if needs_preview(sample) and sample.image not in missing]
    previews = {sample.name: folder / _file_name(sample, dataset.intensity) for sample in wanted}
    present = set(folder.glob("*"))
    if unmade := [sample for sample in wanted if previews[sample.name] not in present]:
        from nodule_data.dataset.pixels import encode_image, load_image

        def make(sample: Sample) -> None:
            path = previews[sample.name]
            write_file(path, encode_image(load_image(sample, dataset.intensity)[..., ::-1], path.suffix))

        map_threads(make, unmade, "Making previews")
    for stale in present.difference(previews.values()):
        with side_file(hurry=True):
            delete_file(stale)
    return [str(previews.get(sample.name, sample.image)) for sample in dataset.samples]


def _file_name(sample: Sample, intensity: Intensity | None) -> str:
    status = os.stat(sample.image)
    key = sample.name, sample.image, status.st_mtime_ns, status.st_size, sample.transform, intensity
    extension = ".jpg" if max(sample.width, sample.height) <= _JPEG_MAX_SIDE else ".png"
    return hashlib.sha256(msgspec.json.encode(key)).hexdigest()[:24] + extension
