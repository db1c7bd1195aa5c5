"""What a training step costs with our Muon and with timm's, in CPU time on one thread.

python -m benchmarks.optimizers
"""

import statistics
import time

import timm.optim
import torch

from nodule_data.runs.recipe import Recipe
from nodule_data.train.fit.optimizer import build_optimizer
from nodule_data.train.machine import find_machine
from nodule_data.train.models.table import build_network, model_spec

STEPS = 12


def step_ms(strides, side, library):
    """The median time of the passes, and of the optimiser's step."""
    recipe, machine = Recipe(strides=strides, optimizer="muon", lr=0.003, backbone_lr=0.33), find_machine("cpu")
    network = build_network(model_spec(recipe), 1).to(memory_format=torch.channels_last).train()
    network.backbone.settle(4)
    optimizer = build_optimizer(network, recipe, machine.devices[0], machine.half)
    if library:
        groups = [{"params": group["params"], "use_fallback": not group["muon"]} for group in optimizer.param_groups]
        optimizer = timm.optim.Muon(groups, recipe.lr, recipe.weight_decay, recipe.momentum, nesterov=True)
    images = torch.rand(16, 3, side, side).contiguous(memory_format=torch.channels_last)
    targets = torch.tensor([[index, 0, 20, 20, 60, 60] for index in range(16)], dtype=torch.float32)
    passes, steps = [], []
    for _ in range(STEPS):
        began = time.process_time()
        with torch.autocast("cpu", machine.half, enabled=machine.half is not None):
            terms = network(images, targets)
        sum(terms.values()).backward()
        middle = time.process_time()
        optimizer.step()
        optimizer.zero_grad()
        passes.append(middle - began)
        steps.append(time.process_time() - middle)
    return 1000 * statistics.median(passes), 1000 * statistics.median(steps)


def main():
    torch.set_num_threads(1)
    for strides, side in (((8, 16), 160), ((8, 16, 32), 224)):
        for library in (False, True):
            passes, step = step_ms(strides, side, library)
            print(f"strides {strides}, {'timm' if library else 'ours'}: passes {passes:.1f} ms, step {step:.1f} ms")


if __name__ == "__main__":
    main()
