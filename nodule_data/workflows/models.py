"""Open any model: a run or an exported file."""

import glob
from pathlib import Path

from nodule_data.inference.exported_file import read_artefact
from nodule_data.inference.predictor import Predictor
from nodule_data.inference.runtimes import Device, load_exported
from nodule_data.runs.run import Run, is_run, model_name
from nodule_data.system import extras
from nodule_data.system.output import StrPath

Model = StrPath | Run | Predictor


def name_of(model: StrPath | Run) -> str:
    """The same for a run and the files that were exported from it."""
    if isinstance(model, Run) or is_run(model):
        return (model if isinstance(model, Run) else Run.open(model)).model_name
    about = read_artefact(model).card.about
    return model_name(about.get("run", Path(model).name), about.get("data", ""))


def run_behind(model: StrPath | Run) -> Run | None:
    """The run itself, or the one that a file was exported from, if that is beside the file or in this folder."""
    if isinstance(model, Run) or is_run(model):
        return model if isinstance(model, Run) else Run.open(model)
    about = read_artefact(model).card.about
    name = Path(about.get("run", "")).name
    folders = (
        folder
        for near in (Path(model).parent, Path.cwd())
        for folder in (near / name, *near.glob(f"*/{glob.escape(name)}"))
    )
    runs = (Run(folder.resolve()) for folder in folders if name and is_run(folder))
    return next((run for run in runs if run.record.fingerprint == about.get("data")), None)


def open_model(model: Model, device: Device = "auto") -> Predictor:
    """A run, through torch, or an exported file."""
    if isinstance(model, Predictor):
        return model
    if not isinstance(model, Run) and not is_run(model):
        return load_exported(model, device)
    extras.require("train")
    from nodule_data.train.torch_predictor import run_predictor

    return run_predictor(model if isinstance(model, Run) else Run.open(model), device)
