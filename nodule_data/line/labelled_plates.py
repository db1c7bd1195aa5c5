"""`evaluate --line`: grades the labels, and a model's results, as the line would."""

from collections import defaultdict
from collections.abc import Sequence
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
from nodule_data.evaluation.plates import share
from nodule_data.inference.boxes import Detections
from nodule_data.line.faces import count_faces
from nodule_data.line.frame import Frame
from nodule_data.line.line_file import LineFile
from nodule_data.line.rules import Specification
from nodule_data.line.view import View, view_of
from nodule_data.system.findings import NoduleError


def score_plates(evaluation: Evaluation, setup: LineFile, with_limits: bool = False) -> dict[str, Any]:
    """`with_limits`: the evaluation's limits on counts apply even if the line file has rules."""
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
        return np.array([GRADES.index(specification.grade([faces[at] for at in plate])[0]) for plate in plates], int)

    real = ~matching.truth.crowd
    drawn = (label_outline(box, sample) for sample in samples for box in sample.boxes)
    true = grades(matching.truth[real], list(compress(drawn, real)))
    found = matching.predicted[matching.kept(np.array([evaluation.thresholds[name] for name in classes]))]
    predicted = grades(found, list(map(to_outline, found.segmentations)))
    bad, passed = true > 0, predicted == 0
    return {
        "plates": len(plates),
        "incomplete": len(by_id) - len(plates),
        "grade_accuracy": share((true == predicted).sum(), len(true)) if len(set(true)) > 1 else None,
        "defective": int(bad.sum()),
        "defective_passed": int((bad & passed).sum()),
        "good": int((~bad).sum()),
        "good_rejected": int((~bad & ~passed).sum()),
        "rule": specification.text,
    }


def describe_plates(scores: dict[str, Any]) -> str:
    lines = [
        f"By the line file. {scores['rule']}",
        "Bad plates passed: {defective_passed:,} of {defective:,}. "
        "Good plates rejected: {good_rejected:,} of {good:,}.".format(**scores),
    ]
    if not scores["defective"]:
        lines.append("No labelled plate breaks a rule, so this does not show that bad plates are caught.")
    if scores["incomplete"]:
        lines.append(f"Left out, since a face is missing from these images: {scores['incomplete']:,} plates.")
    return "\n".join(lines)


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
