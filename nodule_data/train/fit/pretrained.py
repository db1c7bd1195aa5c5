"""Where a new run's weights come from. Random weights are never a fallback."""

import logging
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from msgspec.structs import replace
from torch import Tensor

from nodule_data.runs.recipe import Recipe
from nodule_data.runs.run import Run
from nodule_data.system.findings import NoduleError
from nodule_data.train.checkpoint import WEIGHTS, WeightsHeader, load_card, load_tensors
from nodule_data.train.fit.batches import Feed
from nodule_data.train.network import Network
from nodule_data.train.spec import SLIM_LAYOUT, Spec

log = logging.getLogger(__name__)

WEIGHTS_FOLDER = "NODULE_DATA_WEIGHTS"  # the variable that names a folder of <timm name>.safetensors
_HUB_FILE = "model.safetensors"
_LEAST_SHARED = 0.5  # of a network's tensors: with fewer in common, the weights are another model's
_EXAMPLE_PIXELS = 1_200_000  # of training windows, for a backbone that is fitted to them
_RANDOM = "or pass --no-pretrained to start from random weights"


def going_on_from(parent: Run | None, spec: Spec) -> tuple[Run | None, Spec]:
    """The run whose weights to start from, and the network to build.

    A run goes on with the neck and head that it has, so that none of what it learned is thrown away. Its weights are
    of no use to another backbone, although some of them have the same shapes.
    """
    if parent is None:
        return None, spec
    theirs = load_tensors(parent.folder / WEIGHTS, WeightsHeader)[1].spec
    if theirs.backbone != spec.backbone:
        log.warning("%s: has another backbone, so this model starts afresh and needs a full budget.", parent.folder)
        return None, spec
    return parent, replace(spec, **{name: getattr(theirs, name) for name in SLIM_LAYOUT})


def load_start(
    network: Network, spec: Spec, recipe: Recipe, classes: Sequence[str], start: Run | None, feed: Feed
) -> str | None:
    """Give a new network its first weights, and say whence. None: they are random."""
    if start is not None:
        weights, _ = load_tensors(start.folder / WEIGHTS, WeightsHeader)
        _adopt(network, weights, start.folder, load_card(start).classes, classes)
        return str(start.folder)
    if spec.stock is not None:
        return _load_stock(network, spec, recipe)
    name = network.backbone.pretrained
    if name is None and recipe.weights:
        raise NoduleError(f"{recipe.weights}: the {spec.backbone} backbone takes no such file. Leave --weights out.")
    if name is None or not (recipe.pretrained or recipe.weights):
        return None
    path = Path(recipe.weights) if recipe.weights else backbone_file(name)
    classifier, windows = _read(path), feed.batch(0, math.ceil(_EXAMPLE_PIXELS / feed.window.prod())).pixels
    try:
        network.backbone.load_classifier(classifier, torch.from_numpy(windows).permute(0, 3, 1, 2) / 255)
    except RuntimeError as error:
        raise NoduleError(f"{path}: holds the weights of another model. Give those at {_address(name)}.") from error
    return recipe.weights or name


def _load_stock(network: Network, spec: Spec, recipe: Recipe) -> str | None:
    from nodule_data.train.adapter.stock import read_pt

    assert recipe.model
    if not recipe.pretrained or (recipe.model.endswith(".yaml") and not recipe.weights):  # Ultralytics' way to ask
        return None
    named = recipe.model if recipe.model.endswith(".pt") else None
    if (path := recipe.weights or named or _local(f"{spec.stock}.pt")) is None:
        raise NoduleError(
            f"{spec.stock}: its COCO weights are not downloaded for you. Get {spec.stock}.pt from "
            f"github.com/ultralytics/assets/releases and give its path as --model, {_RANDOM}."
        )
    _adopt(network, read_pt(str(path))[1], path)
    return str(path)


def _local(name: str) -> Path | None:
    folder = os.environ.get(WEIGHTS_FOLDER)
    return Path(folder, name) if folder and Path(folder, name).is_file() else None


def _address(name: str) -> str:
    return f"https://huggingface.co/timm/{name}/resolve/main/{_HUB_FILE}"


def cached_backbone(name: str) -> Path | None:
    """A timm model's weights, if they are on this machine."""
    from huggingface_hub import try_to_load_from_cache

    found = _local(f"{name}.safetensors") or try_to_load_from_cache(f"timm/{name}", _HUB_FILE)
    return Path(found) if isinstance(found, str | Path) else None


def backbone_file(name: str) -> Path:
    """A timm model's weights. The network is used only if they are not on this machine."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    if path := cached_backbone(name):
        return path
    log.info("Downloading the backbone's pretrained weights, once: %s", _address(name))
    try:
        # One try first: with no network, the download alone would retry for half a minute.
        get_hf_file_metadata(hf_hub_url(f"timm/{name}", _HUB_FILE), token=False)
        return Path(hf_hub_download(f"timm/{name}", _HUB_FILE, token=False, user_agent="nodule-data"))
    except Exception as error:  # the client's errors share no base class
        raise NoduleError(
            f"The backbone's pretrained weights could not be downloaded ({type(error).__name__}). Fetch "
            f"{_address(name)} on another machine and give it as --weights FILE, {_RANDOM}."
        ) from error


def _read(path: Path) -> Mapping[str, Tensor]:
    if not path.is_file():
        raise NoduleError(f"{path}: no such file. --weights takes a backbone's .safetensors file.")
    try:
        if path.suffix in (".bin", ".pt", ".pth"):
            return dict(torch.load(path, "cpu", weights_only=True))
        return safetensors.torch.load_file(path)
    except Exception as error:  # a pickle can fail in any way
        raise NoduleError(f"{path}: is damaged, or holds more than weights. Download it again.") from error


def _has_class_rows(ours: Tensor, new: int, theirs: Tensor, old: int) -> bool:
    """Whether the two differ only in having the same number of rows for `new` and for `old` classes."""
    if not old or ours.shape[1:] != theirs.shape[1:]:
        return False
    return divmod(len(ours), new) == divmod(len(theirs), old) and not len(ours) % new


def _adopt(
    network: Network, weights: Mapping[str, Tensor], source: object, old: Sequence[str] = (), new: Sequence[str] = ()
) -> None:
    """Copy every tensor that fits. One with rows for each class gives the rows of the classes in both lists."""
    own, shared = network.state_dict(), 0
    for name in own.keys() & weights.keys():
        ours, theirs = own[name], weights[name]
        if ours.shape == theirs.shape:
            ours.copy_(theirs)
            shared += 1
        elif _has_class_rows(ours, len(new), theirs, len(old)):
            ours, theirs = ours.unflatten(0, (len(new), -1)), theirs.unflatten(0, (len(old), -1))
            for label in set(old) & set(new):
                ours[new.index(label)] = theirs[old.index(label)]
    if shared < _LEAST_SHARED * len(own):
        raise NoduleError(f"{source}: holds the weights of another model. Train the model that they belong to.")
