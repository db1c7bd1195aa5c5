"""A run's tensors. They are safetensors with JSON beside them, so opening a stranger's run executes nothing."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import msgspec
import safetensors
import safetensors.torch
from torch import Tensor

from nodule_data.inference.card import ModelCard
from nodule_data.runs.run import CARD, Run
from nodule_data.system import records
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath, write_file
from nodule_data.train.models.table import build_network
from nodule_data.train.network import Network
from nodule_data.train.spec import Spec

T = TypeVar("T", bound=records.Record)

WEIGHTS = "weights.safetensors"  # the best on val
CHECKPOINT = "checkpoint.safetensors"  # all that --resume needs; gone once the run has finished
_HEADER = "nodule-data"


class WeightsHeader(records.Record, tag="weights"):
    spec: Spec


def save_tensors(path: Path, tensors: Mapping[str, Tensor], header: records.Record) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_file(path, safetensors.torch.save(plain, {_HEADER: msgspec.json.encode(header).decode()}))


def load_tensors(path: Path, kind: type[T]) -> tuple[dict[str, Tensor], T]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = records.decode((file.metadata() or {}).get(_HEADER, ""), kind, path)
            # Copies, since Windows cannot replace a file that is still mapped.
            return {name: file.get_tensor(name).clone() for name in file.keys()}, header  # noqa: SIM118
    except (OSError, safetensors.SafetensorError) as error:
        raise NoduleError(
            f"{path}: is missing or damaged ({error}). Restore it from a copy, or train again."
        ) from error


def load_card(run: Run) -> ModelCard:
    """`Run.card`, for work that cannot do without it."""
    if (card := run.card) is None:
        raise NoduleError(f"{run.folder / CARD}: is missing. Restore it from a copy, or train again.")
    return card


def load_network(run: Run | StrPath) -> tuple[Network, ModelCard]:
    """The run's best weights, on the CPU and ready for inference."""
    run = run if isinstance(run, Run) else Run.open(run)
    card = load_card(run)
    weights, header = load_tensors(run.folder / WEIGHTS, WeightsHeader)
    network = build_network(header.spec, len(card.classes))
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise NoduleError(f"{run.folder / WEIGHTS}: does not fit {CARD}. Were they taken from two runs?") from error
    return network.fuse(), card
