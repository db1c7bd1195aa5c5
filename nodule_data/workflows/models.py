"""Open any model: a run or an exported file."""

from typing import TYPE_CHECKING

from nodule_data.inference.detector import Detector
from nodule_data.inference.runtimes import Device, load_exported
from nodule_data.runs.run import Run, is_run
from nodule_data.system import extras
from nodule_data.system.output import StrPath

if TYPE_CHECKING:
    pass


Model = StrPath | Run | Detector


def open_model(model: Model, device: Device = "auto") -> Detector:
    """A run, through torch, or an exported file."""
    if isinstance(model, Detector):
        return model
    if not isinstance(model, Run) and not is_run(model):
        return load_exported(model, device)
    extras.require("train")
    from nodule_data.train.torch_detector import run_detector

    return run_detector(model if isinstance(model, Run) else Run.open(model), device)
