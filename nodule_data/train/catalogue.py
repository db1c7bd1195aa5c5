"""The detectors with their sizes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from nodule_data.system import extras
from nodule_data.system.findings import NoduleError
from nodule_data.train.recipe_files import load_recipe

if TYPE_CHECKING:
    import pandas as pd

MAX_CLASSES = 10_000


def list_models(
    names: Sequence[str] = (), num_classes: int = 1, imgsz: int = 640, latency: bool = False
) -> "pd.DataFrame":
    """One row a model, indexed by name: its parts, parameters, GFLOPs at `imgsz` and megabytes in half precision.

    With no `names`, the whole table and some stock models. `latency` also times each on this machine's CPU.
    """
    extras.require("train")
    import pandas as pd

    from nodule_data.train.models.table import MODELS, STOCK_MODELS

    if not 1 <= num_classes <= MAX_CLASSES:
        raise NoduleError(f"{num_classes} classes: give a number from 1 to {MAX_CLASSES:,}.")
    rows = {name: _measure(name, num_classes, imgsz, latency) for name in names or (*MODELS, *STOCK_MODELS)}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def list_parts() -> dict[str, list[str]]:
    """The names that each part's setting takes."""
    from nodule_data.train.losses.boxes import BOX_LOSSES
    from nodule_data.train.models.table import ATTENTIONS, BACKBONES, NECKS

    return {"backbone": [*BACKBONES], "neck": [*NECKS], "attention": [*ATTENTIONS], "box_loss": [*BOX_LOSSES]}


def _measure(name: str, num_classes: int, imgsz: int, latency: bool) -> dict[str, Any]:
    from nodule_data.train import costs
    from nodule_data.train.models.table import build_network, model_spec

    spec = model_spec(load_recipe(settings={"model": name, "imgsz": imgsz}))
    network = build_network(spec, num_classes)
    row = {part: getattr(spec, part) or "stock" for part in ("backbone", "neck", "attention", "head", "box_loss")}
    row["parameters"] = costs.count_parameters(network)
    row |= costs.static_costs(network.fuse(), imgsz)
    return row | {"latency_ms": costs.latency_ms(network, imgsz)} if latency else row
