"""Training a scorer: a network so small that it takes about a second."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch.nn import functional as F

from nodule_data.inference.picture_reference import Scorer
from nodule_data.train.picture.examples import Examples

_BATCH, _RATE, _DECAY = 384, 0.02, 0.1
_RIDGE = 0.02  # directions in which the examples vary by less than this are not magnified further
_JITTER = 0.3  # noise on the whitened inputs, which keeps a scorer from learning its few pictures by heart


@contextmanager
def _one_thread() -> Iterator[None]:
    """For matrices this small, threads spend longer waiting for each other than working."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@_one_thread()
def train_scorer(examples: Examples, outputs: int, width: int, steps: int) -> Scorer:
    """Label 0 is sound, and label n belongs to output n - 1. The limits are left at even odds."""
    mean = examples.inputs.mean(0)
    variances, axes = np.linalg.eigh(np.cov(examples.inputs.T))
    whiten = (axes / np.sqrt(variances.clip(0) + _RIDGE**2)).astype(np.float32)
    whitened, labels = torch.from_numpy((examples.inputs - mean) @ whiten), torch.from_numpy(examples.labels)

    generator = torch.Generator().manual_seed(0)
    shapes = (len(mean) + 1, width), (width + 1, outputs)
    hidden, output = ((torch.randn(shape, generator=generator) / shape[0] ** 0.5).requires_grad_() for shape in shapes)
    optimizer = torch.optim.AdamW([hidden, output], _RATE, weight_decay=_DECAY)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = _RATE * (1 - step / steps)
        rows = torch.randint(len(whitened), (_BATCH,), generator=generator)
        batch = whitened[rows] + _JITTER * torch.randn(_BATCH, len(mean), generator=generator)
        scores = (batch @ hidden[:-1] + hidden[-1]).relu() @ output[:-1] + output[-1]
        optimizer.zero_grad()
        F.cross_entropy(F.pad(scores, (1, 0)), labels[rows]).backward()  # the score for "sound" is always 0
        optimizer.step()

    weights = whiten @ hidden[:-1].detach().numpy()  # the whitening goes into the first layer
    first = np.vstack([weights, hidden[-1].detach().numpy() - mean @ weights])
    return Scorer(first.astype("<f4").tobytes(), output.detach().numpy().astype("<f4").tobytes(), (0.0,) * outputs)
