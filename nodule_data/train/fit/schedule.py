"""How far a run has come, by epochs, steps or the clock, and the learning rate there. Imports no torch."""

import math
from typing import Any

from msgspec import field

from nodule_data.runs.recipe import Recipe
from nodule_data.system import records
from nodule_data.train.spec import Spec


class State(records.Record, tag="checkpoint"):
    """The header of a checkpoint."""

    spec: Spec
    sampling: dict[str, float] = field(default_factory=dict)
    pretrained: bool = False
    practice: list[str] = field(default_factory=list)  # digests of the unlabelled images that are learned from
    step: int = 0
    seen: int = 0  # windows
    seconds: float = 0.0  # of the budget
    progress: float = 0.0  # from 0 to 1
    validated: tuple[int, float] = (0, 0.0)  # `seen` and `progress` at the last validation
    best: float = -1.0
    stale: int = 0  # validations since the best
    done: bool = False
    history: list[dict[str, Any]] = field(default_factory=list)


def advance(state: State, recipe: Recipe, epoch_size: int, seconds: float, reserve: float) -> None:
    """Move `progress` on after a step. `reserve` is the time that the work after training will take.

    The clock spreads what is left of the schedule over what is left of the time, so a new `reserve` causes no jump.
    """
    if recipe.minutes:
        taken, left = seconds - state.seconds, recipe.minutes * 60 - reserve - state.seconds
        state.progress += (1 - state.progress) * taken / left if taken < left else 1
    if recipe.epochs:
        state.progress = max(state.progress, state.seen / (recipe.epochs * epoch_size))
    if recipe.steps:
        state.progress = max(state.progress, state.step / recipe.steps)
    state.progress, state.seconds = min(state.progress, 1.0), seconds


def rate(recipe: Recipe, state: State) -> float:
    """The share of `recipe.lr` to use: a linear warm-up, then the recipe's decay."""
    warm = min(0.1 + 0.9 * state.progress / recipe.warmup, 1) if recipe.warmup else 1
    left = 1 - state.progress if recipe.decay == "linear" else (1 + math.cos(math.pi * state.progress)) / 2
    return warm * (recipe.final_lr + (1 - recipe.final_lr) * left)
