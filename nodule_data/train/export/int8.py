"""Post-training INT8 through NNCF, for ONNX and OpenVINO graphs alike."""

import logging
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nodule_data.dataset.model import Sample
from nodule_data.inference.card import ModelCard
from nodule_data.inference.samples import prepare_sample
from nodule_data.system.ahead import ahead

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


def quantise(model: Any, inputs: list[np.ndarray], float_ends: bool = False) -> Any:
    """With `float_ends`, the first and last convolutions are left alone: a little slower, and truer to faint detail."""
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # NNCF makes it warn that there is no CUDA
    import nncf
    from nncf.quantization.range_estimator import RangeEstimatorParametersSet

    nncf.set_log_level(logging.ERROR)
    is_onnx = hasattr(model, "graph")
    nodes = _onnx_nodes(model) if is_onnx else _openvino_nodes(model)
    advanced = nncf.AdvancedQuantizationParameters(
        # NNCF's default averages each image's range, which clips the rare strong responses: the defects.
        activations_range_estimator_params=RangeEstimatorParametersSet.MINMAX,
        # Weights take half of the range. A processor without VNNI adds products in 16 bits, which full weights
        # overflow, and the line's PC may be such a one although this one is not.
        overflow_fix=nncf.OverflowFix.ENABLE,
    )
    with redirect_stdout(sys.stderr):  # NNCF's progress bars
        model = nncf.quantize(
            model,
            nncf.Dataset(inputs, lambda images: {"images": images}),
            preset=nncf.QuantizationPreset.MIXED,
            subset_size=len(inputs),
            ignored_scope=nncf.Scope(names=_kept_in_float(nodes, float_ends), validate=False),
            advanced_parameters=advanced,
        )
    # A range fitted to dim images would round every pixel again and clip brighter ones. Over the whole range, the bytes
    # pass as they are, and the runtime drops their conversion altogether.
    (_widen_onnx_input if is_onnx else _widen_openvino_input)(model)
    return model


def _widen_openvino_input(model: Any) -> None:
    from openvino import opset13

    first = next(op for op in model.get_ordered_ops() if op.get_type_name() == "FakeQuantize")
    if first.input_value(0).get_node().get_type_name() == "Convert":  # OpenVINO has moved the 1/255 into the weights
        for port in (2, 4):  # the highest input, and the highest output
            highest = np.full_like(first.input_value(port).get_node().get_data(), 255)
            first.input(port).replace_source_output(opset13.constant(highest).output(0))


def _widen_onnx_input(model: Any) -> None:
    from onnx import numpy_helper

    source = next(node for node in model.graph.node if node.op_type == "Conv").input[0]
    first = next(node for node in model.graph.node if source in node.output)
    if first.op_type == "DequantizeLinear":
        step, zero = (next(t for t in model.graph.initializer if t.name == name) for name in first.input[1:])
        lowest, steps = numpy_helper.to_array(zero), numpy_helper.to_array(step)
        if lowest == np.iinfo(lowest.dtype).min and steps < 1 / 255:
            step.CopyFrom(numpy_helper.from_array(np.full_like(steps, 1 / 255), step.name))


def _kept_in_float(nodes: list[_Node], ends: bool) -> list[str]:
    """Box decoding always is: pixels and scores in one 8-bit tensor would leave nothing of either."""
    feeding: set[str] = set()  # the nodes that a convolution comes after
    for node in reversed(nodes):
        if node.convolution or node.name in feeding:
            feeding.update(node.sources)
    last = [node.name for node in nodes if node.name not in feeding and (ends or not node.convolution)]
    return [*last, next(node.name for node in nodes if node.convolution)] if ends else last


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
