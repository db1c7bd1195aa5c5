"""The training loop of one device. It takes a run folder from its checkpoint to the end of its budget."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import NamedTuple

import psutil
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from nodule_data.runs.run import Run
from nodule_data.system.findings import NoduleError
from nodule_data.system.held_files import side_file
from nodule_data.system.parallel import cores
from nodule_data.train.checkpoint import CHECKPOINT, load_card, load_tensors, save_tensors
from nodule_data.train.cuda_graphs import Replay
from nodule_data.train.fit.average import AVERAGE_EVERY, averaged_copy
from nodule_data.train.fit.batches import Batch, Feed, batches
from nodule_data.train.fit.display import Display
from nodule_data.train.fit.lanes import Spread, count_lanes, lanes, move_gradients, twin
from nodule_data.train.fit.monitor import Monitor
from nodule_data.train.fit.optimizer import build_optimizer
from nodule_data.train.fit.own_boxes import LABELLED_SHARE, STAGES, with_own_boxes
from nodule_data.train.fit.schedule import State, advance, rate
from nodule_data.train.fit.snapshot import part, restore_optimizer, snapshot
from nodule_data.train.machine import Machine, is_out_of_memory, kept_per_pixel, memory_format, prepare_device
from nodule_data.train.models.table import build_network

_CACHE_SHARE = 0.4  # of the free memory, for images
_SAVE_EVERY_S = 20
_SAVE_SHARE = 0.02  # of the time: a large model is saved less often
_MAX_GRADIENT_NORM = 10.0


class _Phase(NamedTuple):
    """Which of the backbone's layers are left as they are (random weights never are), and what is learned from."""

    frozen: bool  # all of them
    settled: bool  # the first ones
    stage: int  # of self-training. 0: only the labels
    calm: bool  # the last stretch


class Trainer:
    """With several devices, each has a process with a trainer of its `rank`. The first one scores and saves."""

    def __init__(self, run: Run, machine: Machine, started: float, rank: int = 0) -> None:
        self.run, self.machine, self.rank = run, machine, rank
        self.device, self.processes = machine.devices[rank], len(machine.devices)
        self.recipe = recipe = run.record.recipe
        self.card = load_card(run)
        tensors, self.state = load_tensors(run.folder / CHECKPOINT, State)
        self._origin = started - self.state.seconds
        self._next_save = time.monotonic() + _SAVE_EVERY_S

        torch.manual_seed(recipe.seed)
        prepare_device(self.device, repeatable=not recipe.minutes)  # a budget in minutes never repeats anyway
        with self._explaining_lack_of_memory():
            self.network = build_network(self.state.spec, len(self.card.classes))
            self.network.load_state_dict(part(tensors, "model"))
            self.network.to(self.device, memory_format=memory_format(self.device))
            self.average = averaged_copy(self.network, self.state.step)
            rates = recipe if self.state.pretrained else replace(recipe, backbone_lr=1.0)
            self.optimizer = build_optimizer(self.network, rates, self.device, machine.half)
            if self.state.step:
                self.average.module.load_state_dict(part(tensors, "average"))
                restore_optimizer(self.optimizer, tensors)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=machine.half == torch.float16)
        self._trainable = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        self._model: nn.Module = self.network  # or its wrapper that shares gradients between processes
        self._replay: Replay | None = None
        self._lanes = 1

        memory = int(psutil.virtual_memory().available * _CACHE_SHARE / self.processes)
        self.feed = Feed(run.dataset.subset("train").samples, self.card, recipe, self.state.sampling, memory)
        self._memory = memory
        self._stage, self._stage_feed = 0, self.feed
        self.monitor = Monitor(run, self.card, recipe, self.state, self.feed, memory // 4)

    def train(self, after_step: Callable[[State], None] = lambda _: None) -> None:
        state, leads = self.state, self.rank == 0
        with self._explaining_lack_of_memory(), Display(state.progress, self.recipe.epochs, leads) as display:
            self._check_memory()
            state.seconds = time.time() - self._origin
            while not state.done:
                phase = self._phase()
                self._enter(phase)
                with self._steps(phase) as step:
                    while not state.done and phase == self._phase():
                        step()
                        if leads:
                            self._watch(display)
                        after_step(state)

    @contextmanager
    def _explaining_lack_of_memory(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise NoduleError(
                f"Too little memory on {self.device} for {self.recipe.batch} windows of {self.recipe.crop} px. "
                "Give a smaller --batch with --resume, or start again with a smaller --imgsz or --model."
            ) from error

    def _check_memory(self) -> None:
        """On a CPU the system would swap or kill the process, and not fail an allocation."""
        if self.device.type == "cpu":
            per_pixel = kept_per_pixel(self.network, self.device, 2 * self.card.stride)
            pixels = int(self.feed.window.prod()) * (self.recipe.batch or 1)
            if per_pixel * pixels / (2 if self.machine.half else 1) > psutil.virtual_memory().available:
                raise MemoryError

    def _phase(self) -> _Phase:
        progress, pretrained = self.state.progress, self.state.pretrained
        frozen = pretrained and progress < self.recipe.freeze
        settled = pretrained and bool(self.recipe.settle) and progress >= self.recipe.warmup and not frozen
        stage = int(progress * STAGES) if self.state.practice else 0
        return _Phase(frozen, settled, stage, calm=progress > 1 - (self.recipe.calm or 0))

    def _enter(self, phase: _Phase) -> None:
        if phase.stage != self._stage:
            self._stage, self._stage_feed = phase.stage, self._practice_feed()
        for parameter in self._trainable:
            parameter.requires_grad_(True)
        self.network.train()
        if phase.frozen:
            self.network.backbone.requires_grad_(False).eval()
        if phase.settled:
            self.network.backbone.settle(self.recipe.settle or 0)
        if self.processes > 1:
            self._model = nn.parallel.DistributedDataParallel(self.network, find_unused_parameters=True)
        on_cuda = self.device.type == "cuda"
        # Ultralytics' loss has shapes that depend on the boxes, and a recording holds neither scaling nor exchange.
        fixed = self.state.spec.stock is None and self.processes == 1 and not self.scaler.is_enabled()
        self._replay = Replay(self.network, partial(self._loss, self.network)) if fixed and on_cuda else None

    @contextmanager
    def _steps(self, phase: _Phase) -> Iterator[Callable[[], None]]:
        """A function that makes the next step. A step's windows are shared between the processes and their lanes."""
        total = (phase.frozen and self.recipe.frozen_batch) or self.recipe.batch or 1
        self._lanes = width = count_lanes(self.device, total) if self.processes == 1 else 1
        shares = width * self.processes
        count = max(total // shares, 1)
        threads = 0 if self.device.type == "cpu" else min(max(cores() // self.processes - 1, 1), 4)
        feed = self._stage_feed.calmed() if phase.calm else self._stage_feed
        firsts = (self.state.seen + count * (self.rank * width + lane) for lane in range(width))
        with ExitStack() as stack:
            streams = [stack.enter_context(closing(batches(feed, at, count, count * shares, threads))) for at in firsts]
            twins = [twin(self.network) for _ in range(width - 1)]
            yield partial(self._step, stack.enter_context(lanes(width)), twins, streams, count * shares)

    def _practice_feed(self) -> Feed:
        dataset = self.run.dataset
        labelled, known = dataset.subset("train").samples, (entry.sample for entry in dataset.history)
        unlabelled = [sample for sample in known if not sample.labelled and sample.digest in self.state.practice]
        guessed = with_own_boxes(self.average.module, self.card, unlabelled)
        weight = min((1 / LABELLED_SHARE - 1) * len(labelled) / max(len(guessed), 1), 1)
        sampling = self.state.sampling | dict.fromkeys((sample.name for sample in guessed), weight)
        return Feed([*labelled, *guessed], self.card, self.recipe, sampling, self._memory)

    def _step(self, spread: Spread, twins: list[nn.Module], streams: Sequence[Iterator[Batch]], windows: int) -> None:
        for terms in list(spread(self._backward, [self._model, *twins], streams)):
            self.monitor.add(terms)
        for other in twins:
            move_gradients(other, self.network)
        self._update_weights(spread)
        self.state.step += 1
        self.state.seen += windows

    def _backward(self, model: nn.Module, stream: Iterator[Batch]) -> dict[str, Tensor]:
        pixels, light, targets = (torch.from_numpy(array).to(self.device) for array in next(stream))
        gain, offset = light.T[..., None, None, None]
        images = pixels.float().mul_(gain).add_(offset).clamp_(0, 1).permute(0, 3, 1, 2)
        images = images.contiguous(memory_format=memory_format(self.device))
        if self._replay is not None:
            return self._replay.backward(images, targets)
        total, terms = self._loss(model, images, targets)
        self.scaler.scale(total).backward()
        return terms

    def _loss(self, model: nn.Module, images: Tensor, targets: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        half = self.machine.half
        with torch.autocast(self.device.type, half, enabled=half is not None, cache_enabled=False):
            terms = model(images, targets)
        return sum(terms.values()) * (len(images) * self.processes), terms

    def _update_weights(self, spread: Spread) -> None:
        share = rate(self.recipe, self.state)
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak_lr"] * share
        self.optimizer.spread = spread
        self.scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self._trainable, _MAX_GRADIENT_NORM, foreach=self.device.type != "mps")
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        if self.state.step % AVERAGE_EVERY == 0:
            self.average.update_parameters(self.network)

    def _watch(self, display: Display) -> None:
        advance(self.state, self.recipe, self.feed.epoch_size, time.time() - self._origin, self.monitor.reserve())
        self.monitor.after_step(self.average.module, display, self._lanes)
        if self.state.validated[0] == self.state.seen or time.monotonic() > self._next_save:
            self._save()

    def _save(self) -> None:
        began = time.monotonic()
        self.monitor.check_loss()
        tensors = snapshot(self.network, self.average.module, self.optimizer)
        with side_file("Training continues, but --resume would start from an earlier step."):
            save_tensors(self.run.folder / CHECKPOINT, tensors, self.state)
        with side_file("Training continues. The file lacks the newest rows until it is free.", hurry=True):
            self.monitor.write_history()
        self._next_save = time.monotonic() + max(_SAVE_EVERY_S, (time.monotonic() - began) / _SAVE_SHARE)
