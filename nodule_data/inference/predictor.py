"""The one path from pixels to detections. Runs, exported files and test doubles differ only in `forward`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice

import numpy as np

from nodule_data.inference.boxes import Detections
from nodule_data.inference.candidates import Candidates, decode, select, with_outlines
from nodule_data.inference.card import ModelCard
from nodule_data.inference.inputs import Prepared, Size, Window, prepare
from nodule_data.inference.long_scratches import PIECE_CONF
from nodule_data.inference.outline_maps import covers
from nodule_data.inference.picture.check import PictureVerdict, check_picture
from nodule_data.system.ahead import ahead
from nodule_data.system.findings import NoduleError

# Bytes (batch, height, width, RGB) to floats (batch, candidates, 4 + classes): corners in input pixels, then scores.
# A model with outlines gives a pair: those floats, and the maps that `outline_maps.py` describes.
Output = np.ndarray | tuple[np.ndarray, ...]
Forward = Callable[[np.ndarray], Output]
_Outputs = Iterator[tuple[np.ndarray, ...]]  # tile by tile


def output_arrays(output: Output) -> tuple[np.ndarray, ...]:
    return output if isinstance(output, tuple) else (output,)


def as_output(arrays: Sequence[np.ndarray]) -> Output:
    return tuple(arrays) if len(arrays) > 1 else arrays[0]


@dataclass(frozen=True)
class Prediction:
    """What a predictor made of one picture. Boxes are in the pixels of the original."""

    card: ModelCard
    candidates: Candidates
    picture: PictureVerdict
    conf: float | None  # for `instances`, in place of the card's thresholds
    lowest: float  # `select` knows no weaker box than this
    _by_iou: dict[float, Detections] = field(default_factory=dict, repr=False)

    @property
    def instances(self) -> Detections:
        return self.select(self.conf)

    @property
    def unfit(self) -> str | None:
        """Why the picture cannot be judged, in words for the operator. None if it can."""
        return self.picture.unfit

    @property
    def unfamiliar(self) -> np.ndarray:
        """The corners (n x 4) of regions that are unlike anything that the model has learned from."""
        return self.picture.unfamiliar

    def select(self, conf: float | None = None, iou: float | None = None) -> Detections:
        """The instances at other thresholds, without running the network again. None stands for the card's."""
        iou = self.card.iou if iou is None else iou
        if iou not in self._by_iou:  # weak boxes never change strong ones, so one selection serves every `conf`
            self._by_iou[iou] = select(self.card, self.candidates, self.lowest, iou)
        found = self._by_iou[iou]
        thresholds = np.array(self.card.thresholds(conf), np.float32)
        if self.card.outlines:
            found = with_outlines(self.candidates, found.reaching(np.minimum(thresholds, PIECE_CONF)))
        return found.reaching(thresholds)


@dataclass(frozen=True)
class Predictor:
    card: ModelCard
    forward: Forward
    batch: int = 1  # inputs of one shape that go through `forward` together
    lanes: int = 1  # threads that call `forward` at a time

    def predict(
        self,
        frame: np.ndarray,
        size: Size | None = None,
        *,
        conf: float | None = None,
        lowest: float = 1,
        plate: Window | None = None,
    ) -> Prediction:
        """`frame` is RGB bytes, and `size` is the original's if it was decoded smaller.

        `conf` replaces the card's thresholds. `lowest` is the least confidence that `select` will be asked for.
        `plate` tells the picture check where the plate is. Defects are looked for in the whole frame.
        """
        image = prepare(self.card, frame, size)._replace(plate=plate)
        return next(self.predict_all([image], conf=conf, lowest=lowest))

    def predict_all(
        self, images: Iterable[Prepared], *, conf: float | None = None, lowest: float = 1
    ) -> Iterator[Prediction]:
        """A prediction for each image, in order. Neighbours of one shape share a batch."""
        lowest = min(lowest, *self.card.thresholds(conf), PIECE_CONF if self.card.outlines else 1)
        for group, outputs in self._with_outputs(self._batches(images)):
            for image in group:
                picture = check_picture(self.card, image)
                yield Prediction(self.card, decode(self.card, image, outputs, lowest), picture, conf, lowest)

    def detect(self, pixels: np.ndarray, size: Size | None = None, conf: float | None = None) -> Detections:
        """Only the defects, whether or not the picture was fit to judge."""
        return self.predict(pixels, size, conf=conf).instances

    def _batches(self, images: Iterable[Prepared]) -> Iterator[list[Prepared]]:
        for _, alike in groupby(images, key=lambda image: image.inputs[0].shape):
            while group := list(islice(alike, self.batch)):
                yield group

    def _with_outputs(self, groups: Iterable[list[Prepared]]) -> Iterator[tuple[list[Prepared], _Outputs]]:
        if self.lanes == 1:
            return ((group, self._outputs(group)) for group in groups)
        return ahead(lambda group: (group, iter(list(self._outputs(group)))), groups, self.lanes)

    def _outputs(self, group: list[Prepared]) -> _Outputs:
        inputs = [tile for image in group for tile in image.inputs]
        for start in range(0, len(inputs), self.batch):
            chunk = inputs[start : start + self.batch]
            images = np.stack(chunk) if len(chunk) > 1 else np.ascontiguousarray(chunk[0])[None]
            output, *maps = output_arrays(self.forward(images))[: 1 + self.card.outlines]
            if output.ndim != 3 or output.shape[2] != 4 + len(self.card.classes):
                raise NoduleError(f"The model's output {output.shape} does not fit its classes. Export it again.")
            if self.card.outlines and not (maps and covers(maps[0], images, len(self.card.classes))):
                raise NoduleError("The model's output does not hold the outlines that its card lists. Export it again.")
            # Otherwise nothing would pass the threshold, and the plate would be Good. Of maps, one row tells.
            if np.isnan(output.max()) or (maps and np.isnan(maps[0][:, 0].max())):
                raise NoduleError("The model's output is not a number: its weights are damaged or training diverged.")
            yield from zip(output, *maps, strict=True)
