"""Which of our models a budget in minutes can train on this machine, and what that costs on the line."""

import logging
import math
import time

import torch
from msgspec.structs import replace

from nodule_data.runs.recipe import LARGER_MODEL, SMALL_MODEL, Recipe
from nodule_data.train.costs import static_costs
from nodule_data.train.fit.lanes import count_lanes, lanes, twin
from nodule_data.train.machine import Machine, is_out_of_memory, memory_format, prepare_device
from nodule_data.train.models.table import build_network, model_spec
from nodule_data.train.network import Network

log = logging.getLogger(__name__)

ENOUGH_STEPS = 12_000  # of the larger model. By then the small one has levelled off; before, it is nearly as good
_LEAST_MINUTES = 5  # a shorter budget spends no time on the trial
_WARM_UPS, _TIMED = 2, 3
_OTHER_WORK = 1.25  # a whole step, with its windows and the optimizer, against its two passes


def may_grow(recipe: Recipe) -> bool:
    """A budget in epochs or steps gives the same model on any machine, and a replaced part is the small model's."""
    timed = (recipe.minutes or 0) >= _LEAST_MINUTES and not (recipe.epochs or recipe.steps)
    return timed and recipe.model is None and not (recipe.backbone or recipe.neck)


def choose_model(recipe: Recipe, machine: Machine) -> Recipe:
    """Fill in `model`, once `strides`, `crop` and `batch` are chosen."""
    if not may_grow(recipe):
        return replace(recipe, model=recipe.model or SMALL_MODEL)
    assert recipe.minutes and recipe.imgsz
    small, larger = (build_network(model_spec(replace(recipe, model=name)), 1) for name in (SMALL_MODEL, LARGER_MODEL))
    least, most = (static_costs(network, recipe.imgsz)["gflops"] for network in (small, larger))
    cost = f"{most / least:.1f} times the arithmetic of {SMALL_MODEL} for each picture on the line"
    needed = ENOUGH_STEPS * _step_seconds(larger, recipe, machine) / 60
    if needed <= recipe.minutes:
        log.info("Size      There is time for %s. It needs %s.", LARGER_MODEL, cost)
        log.info("          For the fastest line, give --model %s.", SMALL_MODEL)
        return replace(recipe, model=LARGER_MODEL)
    if needed < math.inf:
        log.info("Size      From about %.0f minutes, `train` takes %s. That needs %s.", needed, LARGER_MODEL, cost)
    return replace(recipe, model=SMALL_MODEL)


def _step_seconds(network: Network, recipe: Recipe, machine: Machine) -> float:
    """By the quickest of a few trial steps. Infinite if a step does not fit in memory."""
    assert recipe.crop and recipe.batch
    device, half = machine.devices[0], machine.half
    prepare_device(device, repeatable=False)
    width = count_lanes(device, recipe.batch)
    count = max(recipe.batch // (width * len(machine.devices)), 1)

    def passes(model: torch.nn.Module) -> float:
        images = torch.rand(count, 3, recipe.crop, recipe.crop, device=device)
        targets = torch.tensor([[0, 0, 4, 4, 28, 28]], dtype=torch.float32, device=device)
        with torch.autocast(device.type, half, enabled=half is not None):
            terms = model(images.contiguous(memory_format=memory_format(device)), targets)
        loss = torch.stack([*terms.values()]).sum()
        loss.backward()
        return float(loss.detach())  # which waits for a GPU

    timings = []
    try:
        network.to(device, memory_format=memory_format(device)).train().backbone.settle(recipe.settle or 0)
        models = [network, *(twin(network) for _ in range(width - 1))]
        with lanes(width) as spread:
            for _ in range(_WARM_UPS + _TIMED):
                began = time.perf_counter()
                list(spread(passes, models))
                timings.append(time.perf_counter() - began)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        return math.inf
    return _OTHER_WORK * min(timings[_WARM_UPS:])
