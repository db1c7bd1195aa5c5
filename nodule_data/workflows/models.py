"""Open any model: a run or an exported file."""

from nodule_data.inference.predictor import Predictor
from nodule_data.inference.runtimes import Device, load_exported
from nodule_data.runs.run import Run, is_run
from nodule_data.system import extras
from nodule_data.system.output import StrPath

Model = StrPath | Run | Predictor


def open_model(model: Model, device: Device = "auto") -> Predictor:
    """A run, through torch, or an exported file."""
    if isinstance(model, Predictor):
        return model
    if not isinstance(model, Run) and not is_run(model):
        return load_exported(model, device)
    extras.require("train")
    from nodule_data.train.torch_predictor import run_predictor

    return run_predictor(model if isinstance(model, Run) else Run.open(model), device)
