"""Which images and suggestions `annotate` sends."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from nodule_data.converters.read import Data
from nodule_data.converters.tree import image_stem
from nodule_data.dataset.model import Dataset, Sample
from nodule_data.runs.run import Run
from nodule_data.system.findings import NoduleError


class Selection(Struct, frozen=True):
    images: Sequence[str] | None = None  # by name
    tag: str | None = None  # in the App
    view: str | None = None  # a saved view in the App
    limit: int | None = None  # only so many images, the worst
    suspicion: float | None = None  # suggestions from this one up
    kinds: Sequence[str] | None = None  # of suggestion

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 1:
            raise NoduleError(f"--limit {self.limit}: give a number from 1.")

    def named_images(self, source: Data | Run, dataset: Dataset) -> list[Sample] | None:
        """Those that `images`, `tag` and `view` ask for, in their order. None if none of the three is given."""
        names = self.images
        if self.tag is not None or self.view is not None:
            from nodule_data.review_app.verdicts import selected_images

            names = [*(names or ()), *selected_images(source, self.tag, self.view)]  # type: ignore[arg-type]
            if not names:
                raise NoduleError(f"The view '{self.view}' has no such images. Choose another view or tag.")
        return None if names is None else _find(names, dataset)


def _find(names: Sequence[str], dataset: Dataset) -> list[Sample]:
    """A name may lack its folders and its extension, if only one image fits."""
    by_name = {sample.name: [sample] for sample in dataset.samples}
    by_stem = defaultdict(list)
    for sample in dataset.samples:
        by_stem[image_stem(sample.name)].append(sample)
    chosen = {}
    for name in names:
        found = by_name.get(name.replace("\\", "/")) or by_stem[image_stem(name)]
        if len(found) != 1:
            known = ", ".join(sample.name for sample in (found or dataset.samples)[:3])
            raise NoduleError(
                f"{name}: {'several images have' if found else 'no image has'} that name. Write it as: {known}"
            )
        chosen[found[0].name] = found[0]
    return list(chosen.values())
