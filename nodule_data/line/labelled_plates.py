"""`evaluate --line`: grades the labels, and a model's results, as the line would."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from nodule_data.converters.outlines import label_outline
from nodule_data.converters.predictions.arrays import Boxes
from nodule_data.converters.predictions.segmentations import to_outline
from nodule_data.dataset.grades import GRADES
from nodule_data.dataset.model import Sample
from nodule_data.dataset.outlines import Outline
from nodule_data.evaluation.evaluation import Evaluation
from nodule_data.evaluation.plates import LineGrades
from nodule_data.inference.boxes import Detections
from nodule_data.line.faces import count_faces
from nodule_data.line.frame import Frame
from nodule_data.line.line_file import LineFile, read_line_file
from nodule_data.line.rules import Specification
from nodule_data.line.view import View, view_of
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath


def graded_by_line(evaluation: Evaluation, file: StrPath, with_limits: bool = False) -> Evaluation:
    """The same evaluation, with the plates and the grades of the line file.

    `with_limits`: the evaluation's limits on counts apply even if the line file has rules.
    """
    setup = read_line_file(file)
    samples, classes, matching = evaluation.dataset.samples, evaluation.dataset.classes, evaluation.matching
    specification = Specification(classes, evaluation.grades if with_limits or not setup.rule else None, setup.rule)
    views = [_view(setup, sample) for sample in samples]
    by_id = defaultdict(list)
    for place, sample in enumerate(samples):
        plate_id = setup.plate.id_of(sample.name)
        if setup.plate.id and not plate_id:
            raise NoduleError(f"{sample.name}: its name has no plate id like {setup.plate.id}, the line file's `id`.")
        by_id[plate_id or place].append(place)
    frames = [Frame(sample.name) for sample in samples]
    plates = [faces for faces in by_id.values() if count_faces(setup, [frames[at] for at in faces]) >= setup.faces]
    for plate in plates:
        if fault := specification.fault([views[at] for at in plate]):
            raise NoduleError(f"{samples[plate[0]].name}: {fault}")

    def grades(boxes: Boxes, outlines: list[Outline]) -> np.ndarray:
        faces = [view.measure(found) for view, found in zip(views, _by_image(boxes, outlines, samples), strict=True)]
        by_image = np.zeros(len(samples), int)
        for plate in by_id.values():
            by_image[plate] = GRADES.index(specification.grade([faces[at] for at in plate])[0])
        return by_image

    real = ~matching.truth.crowd
    drawn = (label_outline(box, sample.width, sample.height) for sample in samples for box in sample.boxes)
    true = grades(matching.truth[real], list(compress(drawn, real)))
    found = matching.predicted[matching.kept(np.array([evaluation.thresholds[name] for name in classes]))]
    predicted = grades(found, list(map(to_outline, found.segmentations)))
    # A report shows a plate by the face that has most on it.
    shown_by, boxes = np.full(len(samples), -1), evaluation.plates.truths + evaluation.plates.predicted
    for plate in plates:
        shown_by[plate] = plate[boxes[plate].argmax()]
    line = LineGrades(true, predicted, shown_by, len(by_id) - len(plates), specification.text, str(file))
    return replace(evaluation, line=line)


def line_summary(evaluation: Evaluation) -> dict[str, Any]:
    """The JSON key `line`, of an evaluation that `graded_by_line` gave."""
    assert evaluation.line
    plates = evaluation.plates.summary()
    return {
        "plates": plates["defective"] + plates["good"],
        "incomplete": evaluation.line.incomplete,
        **{key: plates[key] for key in ("grade_accuracy", "defective", "defective_passed", "good", "good_rejected")},
        "rule": evaluation.line.rule,
    }


def _view(setup: LineFile, sample: Sample) -> View:
    if not (camera := setup.camera_of(sample.name)):
        raise NoduleError(f"{sample.name}: its name does not tell which [[camera]] of the line file took it.")
    view = view_of(camera, (sample.width, sample.height))
    if view.fault:
        raise NoduleError(f"{sample.name}: {view.fault}")
    return view


def _by_image(boxes: Boxes, outlines: list[Outline], samples: Sequence[Sample]) -> list[Detections]:
    order = np.argsort(boxes.image, kind="stable")
    rows = np.split(order, np.searchsorted(boxes.image[order], np.arange(1, len(samples))))
    return [
        Detections(boxes.xyxy[own], boxes.score[own], boxes.label[own], tuple(outlines[row] for row in own))
        for own in rows
    ]
