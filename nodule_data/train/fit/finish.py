"""After the last step: fit the picture check, choose NMS settings and thresholds on val, and score val and test."""

import math
import time

from msgspec.structs import replace

from nodule_data.converters.predictions.frame import write_predictions
from nodule_data.evaluation.report.run_files import score_run
from nodule_data.inference.card import ModelCard
from nodule_data.inference.samples import predict_samples
from nodule_data.runs.run import CARD, Run
from nodule_data.system import records
from nodule_data.system.held_files import delete_file, side_file
from nodule_data.train.checkpoint import CHECKPOINT, load_network
from nodule_data.train.fit.lanes import count_lanes, lanes
from nodule_data.train.fit.validator import Validator
from nodule_data.train.machine import find_machine, memory_format
from nodule_data.train.network import Network
from nodule_data.train.picture.fit import with_picture_check
from nodule_data.train.torch_predictor import torch_predictor


def finish_run(run: Run, score: bool, started: float) -> None:
    network, card = load_network(run)
    if score:
        recipe = run.record.recipe
        device = find_machine(recipe.device).devices[0]
        network.to(device, memory_format=memory_format(device))
        deadline = started + 60 * (recipe.minutes or math.inf)
        with lanes(width := count_lanes(device)):
            card = with_picture_check(card, run.dataset)
            validator = Validator(run.dataset.subset(run.dataset.tuning_split), card)
            _score(run, network, validator.tune(network, lambda: time.time() < deadline, width), width)
    run.save_record(replace(run.record, finished=True))
    with side_file("You can delete it."):
        delete_file(run.folder / CHECKPOINT)


def _score(run: Run, network: Network, card: ModelCard, width: int) -> None:
    tuning = run.dataset.tuning_split
    predictor = torch_predictor(network, replace(card, picture_check=None), lanes=width)  # only the boxes are scored
    for split in {tuning, "test"} & set(run.dataset.splits):
        part = run.dataset.subset(split)
        write_predictions(predict_samples(predictor, part.samples), run.dataset, run.predictions_file(split))
    thresholds = score_run(run)[tuning].thresholds
    records.save(run.folder / CARD, replace(card, conf=min(thresholds.values()), class_conf=thresholds))
