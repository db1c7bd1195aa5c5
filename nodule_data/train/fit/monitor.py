"""What happens between steps: the loss is watched, val is scored, the best weights are kept, and history is written."""

import math
import time
from copy import deepcopy

import pandas as pd
import torch
from torch import Tensor

from nodule_data.inference.card import ModelCard
from nodule_data.runs.recipe import Recipe
from nodule_data.runs.run import Run
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import write_file
from nodule_data.system.plurals import counted
from nodule_data.train.checkpoint import WEIGHTS, WeightsHeader, save_tensors
from nodule_data.train.fit.batches import Feed
from nodule_data.train.fit.display import Display
from nodule_data.train.fit.schedule import State, rate
from nodule_data.train.fit.validator import Validator, fitness, input_pixels
from nodule_data.train.network import Network
from nodule_data.train.picture.fit import fit_seconds

HISTORY = "history.csv"

_SHOW_EVERY_S = 0.5
_FEW_STEPS = 100
_ROWS = 500  # of history, at most
_VALIDATIONS = 40  # at most
_TRAINED_PER_VALIDATED = 40  # pixels, which keeps validation to a few hundredths of the time
# For the work after training: the report, a forward pass against a training step, and decoding an image.
_CLOSING_S, _FORWARD_SHARE, _SECONDS_PER_MEGAPIXEL = 3.0, 0.6, 0.008
_CLOCK_TICK_S = 0.016  # Windows counts CPU time in steps of this
_OUTLINES_S = 0.02  # to trace, write and score those of one image
_MOST_RESERVED = 0.5  # of the budget


class Monitor:
    def __init__(self, run: Run, card: ModelCard, recipe: Recipe, state: State, feed: Feed, memory: int) -> None:
        self._run, self._recipe, self._state = run, recipe, state
        assert recipe.lr
        self._lr = recipe.lr
        self._epoch_size, self._window_pixels = feed.epoch_size, int(feed.window.prod())
        self._validator = Validator(run.dataset.subset(run.dataset.tuning_split), card, memory)
        self._chooses_weights = recipe.keep_best and self._validator.dataset.box_count > 0
        scored = run.dataset.subset(run.dataset.tuning_split, "test")
        # The last validation, the choice of NMS settings (about two more), then val and test down to the least score.
        self._closing_pixels = 3 * self._validator.pixels + 1.25 * input_pixels(scored, card)
        self._decoding_s = sum(s.width * s.height for s in scored.samples) / 1e6 * _SECONDS_PER_MEGAPIXEL
        self._outlines_s = card.outlines * len(scored.samples) * _OUTLINES_S
        self._picture_check_s = fit_seconds(card, run.dataset.subset("train").samples)
        self._pixel_s: float | None = None  # measured by a validation
        self._slowdown = 1.0  # by other programs, during that validation
        self._began = time.monotonic(), state.seen
        self._sums: dict[str, Tensor] = {}
        self._steps, self._shown = 0, 0.0
        self._row = self._row_at(state)

    def add(self, terms: dict[str, Tensor]) -> None:
        self._sums = {name: term.detach() + self._sums.get(name, 0) for name, term in terms.items()}
        self._steps += 1

    def check_loss(self) -> dict[str, float]:
        """The mean of each term since the last row of history."""
        means = {name: total.item() / self._steps for name, total in self._sums.items()}
        if not math.isfinite(sum(means.values())):
            raise self._diverged()
        return means

    def reserve(self) -> float:
        """Seconds that the work after training will take."""
        began, seen = self._began
        trained = (self._state.seen - seen) * self._window_pixels
        pixel_s = self._pixel_s or _FORWARD_SHARE * (time.monotonic() - began) / trained
        other_work = _CLOSING_S + self._picture_check_s + self._decoding_s + self._outlines_s
        reserve = other_work * self._slowdown + self._closing_pixels * pixel_s
        return min(reserve, _MOST_RESERVED * 60 * (self._recipe.minutes or 0))

    def after_step(self, network: Network, display: Display, lanes: int) -> None:
        state = self._state
        state.done = state.progress >= 1
        ends_row = state.done or all(now > then for now, then in zip(self._row_at(state), self._row, strict=True))
        if not ends_row and time.monotonic() - self._shown < _SHOW_EVERY_S:
            return
        terms, epoch, self._shown = self.check_loss(), state.seen / self._epoch_size, time.monotonic()
        display.update(state.progress, epoch, sum(terms.values()))
        if not ends_row:
            return
        row = {"epoch": epoch, "step": state.step, "seconds": state.seconds}
        row |= {"lr": self._lr * rate(self._recipe, state), "loss": sum(terms.values())}
        row |= {f"loss_{name}": value for name, value in terms.items()}
        if state.done or self._validation_is_due():
            row["map50"], row["map"] = self._validate(network, display, lanes)
        if state.done and self._recipe.minutes and not self._recipe.epochs and state.step < _FEW_STEPS:
            steps = counted(state.step, "step")
            display.say(f"There was time for only {steps}, too few to learn much. Give more --minutes.")
        state.history.append(row)
        self._sums, self._steps, self._row = {}, 0, self._row_at(state)

    def write_history(self) -> None:
        if self._state.history:
            write_file(
                self._run.folder / HISTORY, pd.DataFrame(self._state.history).to_csv(index=False, float_format="%.5g")
            )

    def _row_at(self, state: State) -> tuple[int, int]:
        return state.seen // self._epoch_size, int(state.progress * _ROWS)

    def _validation_is_due(self) -> bool:
        """Counted in pixels, not seconds, so that the same seed and epochs choose the same weights."""
        seen, progress = self._state.validated
        trained = (self._state.seen - seen) * self._window_pixels
        enough = self._chooses_weights and trained >= _TRAINED_PER_VALIDATED * self._validator.pixels
        return enough and progress + 1 / _VALIDATIONS <= self._state.progress <= 1 - 1 / _VALIDATIONS

    def _validate(self, network: Network, display: Display, lanes: int) -> tuple[float, float]:
        state, began, worked = self._state, time.monotonic(), time.process_time()
        weights = network.state_dict()
        if not all(torch.isfinite(tensor).all() for tensor in weights.values()):
            raise self._diverged()
        scores = self._validator.score(deepcopy(network).fuse(), lanes)
        taken = time.monotonic() - began
        self._pixel_s = taken / self._validator.pixels
        self._slowdown = max(lanes * taken / (time.process_time() - worked + _CLOCK_TICK_S), 1)
        merit = fitness(*scores)
        better = merit > max(state.best, 0)
        if merit >= state.best:  # of equals, the later
            save_tensors(self._run.folder / WEIGHTS, weights, WeightsHeader(state.spec))
        state.best = max(state.best, merit)
        state.stale = state.stale + 1 if state.best > 0 and not better else 0
        state.validated = state.seen, state.progress
        display.validated(state.progress, *scores, better)
        if not state.done and 0 < self._recipe.patience <= state.stale:
            state.done = True
            display.say(f"Stopping early: val has not improved in {state.stale} validations.")
        return scores

    def _diverged(self) -> NoduleError:
        return NoduleError(
            f"Training diverged: the loss is not a number at step {self._state.step}. Start again with --overwrite "
            f"and a lower rate (--set lr={self._lr / 4:g}), or in full precision (--set amp=false)."
        )
