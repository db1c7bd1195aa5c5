"""The rows of an ablation: the papers' tables, or the user's own. A row is a name and the settings that it changes."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, get_args

from nodule_data.runs.recipe import BoxLoss
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath
from nodule_data.train.recipe_files import read_settings

Grid = Mapping[str, Mapping[str, Any]]

MAX_ROWS = 200
# Rows share their budget, their machine and their images, or the table would compare those instead.
SHARED_SETTINGS = ("epochs", "minutes", "patience", "device", "split")

GRIDS: dict[str, Grid] = {
    "copper": {  # its Table 1
        "yolov5s": {"model": "yolov5s"},
        "yolov5-mv3": {"model": "yolov5-mv3"},
        "yolov5s + biformer": {"model": "yolov5s", "attention": "biformer"},
        "yolov5s + focal-eiou": {"model": "yolov5s", "box_loss": "focal-eiou"},
        "yolov5-mv3 + biformer": {"model": "yolov5-mv3", "attention": "biformer"},
        "yolov5-mv3 + focal-eiou": {"model": "yolov5-mv3", "box_loss": "focal-eiou"},
        "yolov5-mv3-biformer": {"model": "yolov5-mv3-biformer"},
    },
    "copper-losses": {loss: {"model": "yolov5-mv3-biformer", "box_loss": loss} for loss in get_args(BoxLoss)},
    "aluminium": {model: {"model": model} for model in ("yolov4", "m2-yolov4", "m2-bl-yolov4")},
    "aluminium-backbones": {
        backbone: {"model": "yolov4", "backbone": backbone}
        for backbone in ("cspdarknet-53", "mobilenetv1", "mobilenetv2", "mobilenetv3-large", "ghostnet")
    },
    "aluminium-necks": {neck: {"model": "m2-yolov4", "neck": neck} for neck in ("panet", "fpn", "bifpn-lite")},
}


def build_grid(
    grid: Grid | StrPath | None = None, vary: Mapping[str, Sequence[Any]] | None = None, also: Sequence[str] = ()
) -> Grid:
    """The rows of `grid`, each once for every combination of the values in `vary`, then a row for each model in `also`.

    With neither `grid` nor `vary`, the copper paper's table.
    """
    vary = vary or {}
    base = _rows(grid or "copper") if grid or not vary else {"": {}}
    count = len(base) * math.prod(map(len, vary.values())) + len(also)
    if not 1 <= count <= MAX_ROWS:
        raise NoduleError(f"The grid has {count:,} rows. Give from 1 to {MAX_ROWS}.")
    rows = {}
    for (name, settings), values in product(base.items(), product(*vary.values())):
        if clash := settings.keys() & vary.keys():
            raise NoduleError(f"Row {name!r} sets {min(clash)} itself, so it cannot be varied. Leave out the grid.")
        changes = dict(zip(vary, values, strict=True))
        parts = [name, *(f"{setting}={value}" for setting, value in changes.items())]
        rows[", ".join(filter(None, parts))] = {**settings, **changes}
    for model in also:
        rows.setdefault(model, {"model": model})
    for name, settings in rows.items():
        if shared := [setting for setting in SHARED_SETTINGS if setting in settings]:
            raise NoduleError(f"Row {name!r} sets {shared[0]}, which all rows share. Set it for the whole ablation.")
    return rows


def _rows(grid: Grid | StrPath) -> Grid:
    if isinstance(grid, Mapping):
        rows, source = grid, "The grid"
    elif str(grid) in GRIDS:
        return GRIDS[str(grid)]
    elif Path(grid).is_file():
        rows, source = read_settings(Path(grid)), str(grid)
    else:
        raise NoduleError(f"{grid}: no such grid. Give a YAML file or one of: {', '.join(GRIDS)}.")
    if not (rows and isinstance(rows, Mapping) and all(isinstance(row, Mapping | None) for row in rows.values())):
        raise NoduleError(f"{source}: is not a grid. Write one row per line, as in `small: {{model: nodule-n}}`.")
    return {str(name): settings or {} for name, settings in rows.items()}
