"""Post-training INT8 through NNCF, for ONNX and OpenVINO graphs alike."""

import logging
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nodule_data.dataset.model import Sample
from nodule_data.inspection.ahead import ahead
from nodule_data.inspection.card import ModelCard
from nodule_data.train.predicting import prepare_sample

CALIBRATION_INPUTS = 96


class _Node(NamedTuple):
    name: str
    convolution: bool
    sources: list[str]


def calibration_inputs(card: ModelCard, samples: Sequence[Sample]) -> list[np.ndarray]:
    """Inputs as inference makes them, drawn evenly from `samples`."""
    random = np.random.default_rng(0)
    chosen = [samples[index] for index in random.permutation(len(samples))[:CALIBRATION_INPUTS]]
    each = -(-CALIBRATION_INPUTS // len(chosen))
    return [
        image.inputs[index][None].copy()
        for image in ahead(partial(prepare_sample, card), chosen)
        for index in random.permutation(len(image.inputs))[:each]
    ]


def quantise(model: Any, inputs: list[np.ndarray]) -> Any:
    """Box decoding stays in floats: pixels and scores in one 8-bit tensor would leave nothing of either."""
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # NNCF makes it warn that there is no CUDA
    import nncf

    nncf.set_log_level(logging.ERROR)
    is_onnx = hasattr(model, "graph")
    nodes = _onnx_nodes(model) if is_onnx else _openvino_nodes(model)
    with redirect_stdout(sys.stderr):  # NNCF's progress bars
        return nncf.quantize(
            model,
            nncf.Dataset(inputs, lambda images: {"images": images}),
            preset=nncf.QuantizationPreset.MIXED,
            subset_size=len(inputs),
            ignored_scope=nncf.IgnoredScope(names=_after_last_convolutions(nodes), validate=False),
        )


def _after_last_convolutions(nodes: list[_Node]) -> list[str]:
    feeding: set[str] = set()
    for node in reversed(nodes):
        if node.convolution or node.name in feeding:
            feeding.update((node.name, *node.sources))
    return [node.name for node in nodes if node.name not in feeding]


def _onnx_nodes(model: Any) -> list[_Node]:
    makers = {output: node.name for node in model.graph.node for output in node.output}
    return [_Node(n.name, n.op_type == "Conv", [makers[i] for i in n.input if i in makers]) for n in model.graph.node]


def _openvino_nodes(model: Any) -> list[_Node]:
    return [
        _Node(
            op.get_friendly_name(),
            "Convolution" in op.get_type_name(),
            [value.get_node().get_friendly_name() for value in op.input_values()],
        )
        for op in model.get_ordered_ops()
    ]
