"""In place of the model: it finds all of an image's boxes but the first, a little off."""

from importlib import import_module
from pathlib import Path

from msgspec.structs import replace

from nodule_data.annotation.suggestions import Proposals, Suggestion
from nodule_data.runs.recipe import Recipe
from nodule_data.runs.run import Run, RunRecord, fingerprint
from nodule_data.workflows.label.prelabels import Prelabels


def stand_in(truth, patch=setattr):
    """Returns the list of the datasets that it is trained on."""
    lessons = []

    def train_model(dataset, out, **_):
        dataset = replace(dataset, samples=tuple(sample for sample in dataset.samples if sample.labelled))
        lessons.append(dataset)
        run, record = Run(out), RunRecord(Recipe(), fingerprint(dataset), {})
        run.save_record(record)
        run.save_dataset(dataset)
        run.save_record(replace(record, finished=True))

    def found(boxes):
        return [Suggestion("missing", box.label, (box.xyxy[0] + 0.25, *box.xyxy[1:]), 0.9) for box in boxes[1:]]

    def prelabel(run, samples, *_, **__):
        suggestions = {sample.name: found(truth.get(Path(sample.name).name, ())) for sample in samples}
        return Prelabels(list(samples), [], Proposals(suggestions, {}))

    patch(import_module("nodule_data.train.train"), "train_model", train_model)
    patch(import_module("nodule_data.workflows.label.learner"), "prelabel", prelabel)
    return lessons
