"""Ultralytics' trainer, for its launch on several GPUs, its optimiser step and its weight averaging.

Its loop is replaced, because that one plans by whole epochs, reads YOLO folders and saves pickles.
"""

import logging
import os
import subprocess
import tempfile
import time
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import nodule_data.train.adapter  # noqa: F401

# isort: split
import psutil
import torch
from msgspec.structs import replace
from torch import Tensor, distributed, nn
from ultralytics.engine.trainer import BaseTrainer
from ultralytics.utils import RANK
from ultralytics.utils.torch_utils import ModelEMA, init_seeds

from nodule_data.runs.run import Run
from nodule_data.system.findings import NoduleError
from nodule_data.system.parallel import cores
from nodule_data.train.checkpoint import CHECKPOINT, load_card, load_tensors, save_tensors
from nodule_data.train.cuda_graphs import Replay
from nodule_data.train.fit.batches import Batch, Feed, batches
from nodule_data.train.fit.display import Display
from nodule_data.train.fit.monitor import Monitor
from nodule_data.train.fit.optimizer import build_optimizer
from nodule_data.train.fit.schedule import State, advance, rate
from nodule_data.train.machine import find_machine, is_out_of_memory, keep_freed_memory, kept_per_pixel, memory_format
from nodule_data.train.models.table import build_network
from nodule_data.train.recipe import load_recipe

_CACHE_SHARE = 0.4  # of the free memory, for images
_SAVE_EVERY_S = 20
_SAVE_SHARE = 0.02  # of the time: a large model is saved less often
_AVERAGED = 0.15  # the averaged weights span about this share of the steps so far
_FAILURE = "failure.txt"


class _Average(ModelEMA):
    """The stock horizon suits runs of a hundred thousand steps. This one grows with the run."""

    def __init__(self, model: nn.Module, updates: int) -> None:
        super().__init__(model, updates=updates)
        self.decay = lambda step: 1 - 1 / (1 + _AVERAGED * step)


class Trainer(BaseTrainer):
    """Takes a run folder from its checkpoint to the end of training. Ultralytics builds each GPU's process the same."""

    def __init__(self, cfg: Any = None, overrides: dict[str, Any] | None = None, _callbacks: Any = None) -> None:
        # The base's constructor is left out: it attaches analytics and loggers, and gives up a core.
        self.args = SimpleNamespace(**(overrides or {}))
        self.run = Run(Path(self.args.folder))
        self.recipe = load_recipe(settings=self.run.record.recipe)
        self.machine = find_machine(self.recipe.device, self.recipe.amp)
        self.world_size = len(self.machine.devices)
        self.ddp = self.world_size > 1 and RANK == -1
        self.device = self.machine.devices[max(RANK, 0) if self.world_size > 1 else 0]
        self.leads = self.world_size == 1 or RANK == 0
        self.args.device = ",".join(str(device.index) for device in self.machine.devices)
        self.args.batch, self.args.rect = self.recipe.batch, False
        self.model: Any = None
        self.callbacks: dict[str, Any] = {}
        self.resume = True  # otherwise the launcher deletes the folder

    def _setup_ddp(self) -> None:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("nodule_data").setLevel(logging.INFO)
        if self.device.type == "cpu":
            torch.set_num_threads(max(cores() // self.world_size, 1))
            distributed.init_process_group("gloo")
        else:
            super()._setup_ddp()

    def _do_train(self) -> None:
        try:
            if self.world_size > 1:
                self._setup_ddp()
            self._setup_train()
            self._loop()
        except (RuntimeError, MemoryError, NoduleError) as error:
            if is_out_of_memory(error):
                error = NoduleError(
                    f"Too little memory on {self.device} for {self.recipe.batch} windows of {self.recipe.crop} px. "
                    "Give a smaller --batch with --resume, or start again with a smaller --imgsz or --model."
                )
            if self.world_size > 1 and isinstance(error, NoduleError):
                Path(self.args.scratch, _FAILURE).write_text(str(error), "utf-8")
                raise SystemExit(1) from None
            raise error
        finally:
            if self.world_size > 1 and distributed.is_initialized():
                distributed.destroy_process_group()

    def _setup_train(self) -> None:
        recipe, card, dataset = self.recipe, load_card(self.run), self.run.dataset
        tensors, self.state = load_tensors(self.run.folder / CHECKPOINT, State)
        self._origin = self.args.started - self.state.seconds
        # A budget in minutes is not repeatable anyway, and on a GPU repeatable kernels are slower.
        init_seeds(recipe.seed, deterministic=self.device.type == "cuda" and not recipe.minutes)
        if self.device.type == "cpu":
            keep_freed_memory()
        elif self.device.type == "cuda":
            torch.cuda.set_device(self.device)
        self.network = build_network(self.state.spec, len(card.classes))
        self.network.load_state_dict(_part(tensors, "model"))
        self.network.to(self.device, memory_format=memory_format(self.device))
        self._trainable = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        self.ema = _Average(self.network, self.state.step)
        rates = recipe if self.state.pretrained else replace(recipe, backbone_lr=1.0)
        self.optimizer = build_optimizer(self.network, rates, self.device, self.machine.half)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.machine.half == torch.float16)
        if self.state.step:
            self.ema.ema.load_state_dict(_part(tensors, "average"))
            kept = self.optimizer.state_dict()
            for name, tensor in _part(tensors, "optimizer").items():
                index, _, key = name.partition(".")
                kept["state"].setdefault(int(index), {})[key] = tensor
            self.optimizer.load_state_dict(kept)
            for parameter, values in self.optimizer.state.items():  # fused kernels assume the parameter's layout
                values |= {key: torch.empty_like(parameter).copy_(v) for key, v in values.items() if v.ndim == 4}
        memory = int(psutil.virtual_memory().available * _CACHE_SHARE / self.world_size)
        self.feed = Feed(dataset.subset("train").samples, card, recipe, self.state.sampling, memory)
        self.monitor = Monitor(self.run, card, recipe, self.state, self.feed, memory // 4)
        self._next_save = time.monotonic() + _SAVE_EVERY_S
        if self.device.type == "cpu":  # the system would swap or kill, and not fail an allocation
            per_pixel = kept_per_pixel(self.network, self.device, 2 * card.stride) / (2 if self.machine.half else 1)
            if per_pixel * int(self.feed.window.prod()) * (recipe.batch or 1) > psutil.virtual_memory().available:
                raise MemoryError

    def _phase(self) -> tuple[bool, bool]:
        """Whether the whole backbone is frozen, and whether its first layers are. Random weights never are."""
        progress, learned = self.state.progress, self.state.pretrained
        frozen = learned and progress < self.recipe.freeze
        return frozen, learned and bool(self.recipe.settle) and progress >= self.recipe.warmup and not frozen

    def _enter_phase(self, frozen: bool, settled: bool) -> Generator[Batch, None, None]:
        for parameter in self._trainable:
            parameter.requires_grad_(True)
        self.network.train()
        if frozen:
            self.network.backbone.requires_grad_(False).eval()
        if settled:
            self.network.backbone.settle(self.recipe.settle or 0)
        self.model = self.network
        if self.world_size > 1:
            self.model = nn.parallel.DistributedDataParallel(self.network, find_unused_parameters=True)
        # Ultralytics' loss has shapes that depend on the boxes, and a recording holds neither scaling nor exchange.
        fixed = self.state.spec.stock is None and self.world_size == 1 and not self.scaler.is_enabled()
        self._replay = Replay(self.network, self._loss) if fixed and self.device.type == "cuda" else None
        total = (frozen and self.recipe.frozen_batch) or self.recipe.batch or 1
        count = max(total // self.world_size, 1)
        first = self.state.seen + count * (RANK if self.world_size > 1 else 0)
        threads = 0 if self.device.type == "cpu" else min(max(cores() // self.world_size - 1, 1), 4)
        return batches(self.feed, first, count, count * self.world_size, threads)

    def _loop(self) -> None:
        state = self.state
        state.seconds = time.time() - self._origin
        with Display(state.progress, self.recipe.epochs, self.leads) as display:
            while not state.done:
                phase = self._phase()
                with closing(self._enter_phase(*phase)) as stream:
                    while not state.done and phase == self._phase():
                        self._step(next(stream))
                        if self.leads:
                            self._watch(display)
                        self._agree()

    def _step(self, batch: Batch) -> None:
        share = rate(self.recipe, self.state)
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak_lr"] * share
        pixels, light, targets = (torch.from_numpy(part).to(self.device) for part in batch)
        gain, offset = light.T[..., None, None, None]
        images = pixels.float().mul_(gain).add_(offset).clamp_(0, 1).permute(0, 3, 1, 2)
        images = images.contiguous(memory_format=memory_format(self.device))
        if self._replay is not None:
            terms = self._replay.backward(images, targets)
        else:
            total, terms = self._loss(images, targets)
            self.scaler.scale(total).backward()
        self.optimizer_step()
        self.monitor.add(terms)
        self.state.step += 1
        self.state.seen += len(images) * self.world_size

    def _loss(self, images: Tensor, targets: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        half = self.machine.half
        with torch.autocast(self.device.type, half, enabled=half is not None, cache_enabled=False):
            terms = self.model(images, targets)
        return sum(terms.values()) * (len(images) * self.world_size), terms

    def _watch(self, display: Display) -> None:
        advance(self.state, self.recipe, self.feed.epoch_size, time.time() - self._origin, self.monitor.reserve())
        self.monitor.after_step(self.ema.ema, display)
        if self.state.validated[0] == self.state.seen or time.monotonic() > self._next_save:
            self.save_model()

    def _agree(self) -> None:
        """Every process follows the first one's clock."""
        if self.world_size > 1:
            if not psutil.pid_exists(self.args.parent):
                raise NoduleError("The command that started this training is gone.")
            news = [self.state.progress, self.state.done]
            distributed.broadcast_object_list(news, 0)
            self.state.progress, self.state.done = news  # type: ignore[assignment]

    def save_model(self) -> None:
        began = time.monotonic()
        self.monitor.check_loss()
        tensors = {f"model.{name}": tensor for name, tensor in self.network.state_dict().items()}
        tensors |= {f"average.{name}": tensor for name, tensor in self.ema.ema.state_dict().items()}
        for index, values in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{key}": value for key, value in values.items() if value is not None}
        save_tensors(self.run.folder / CHECKPOINT, tensors, self.state)
        self.monitor.write_history()
        self._next_save = time.monotonic() + max(_SAVE_EVERY_S, (time.monotonic() - began) / _SAVE_SHARE)


def _part(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(f"{prefix}."): value for name, value in tensors.items() if name.startswith(f"{prefix}.")}


def run_training(run: Run, started: float) -> None:
    """Train until the run's budget is spent. The clock counts from `started`, a `time.time()`."""
    with tempfile.TemporaryDirectory(prefix="nodule-data-") as scratch:
        job = {"folder": str(run.folder), "started": started, "parent": os.getpid(), "scratch": scratch}
        try:
            Trainer(overrides=job).train()
        except subprocess.CalledProcessError as error:
            note = Path(scratch, _FAILURE)
            unknown = "A GPU's process stopped; its message is above. Run the same command with --resume to go on."
            raise NoduleError(note.read_text("utf-8") if note.exists() else unknown) from error
