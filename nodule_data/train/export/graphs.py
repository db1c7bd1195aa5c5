"""A torch network as an ONNX graph, and either format as one self-describing file."""

import io
import logging
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from msgspec.structs import replace
from torch import nn

from nodule_data.inference.card import ModelCard
from nodule_data.inference.exported_file import CARD_KEY, pack_openvino
from nodule_data.inference.predictor import output_arrays
from nodule_data.system.findings import NoduleError
from nodule_data.train.export.int8 import quantise
from nodule_data.train.torch_predictor import FromBytes, torch_forward

log = logging.getLogger(__name__)

_OPSET = 18
_LARGE_TILE = 1536  # larger ones save little more, and NMS on a crowded tile grows with the square of its area
_WHOLE_INPUT_OPS = ("Global", "Reduce", "MatMul", "Gemm", "Einsum", "Softmax", "TopK", "InstanceNorm", "GroupNorm")
_TOLERANCE = 0.01  # in pixels, in scores, and as a share of either


def trace(network: nn.Module, card: ModelCard) -> bytes:
    """An ONNX graph that takes any height and width; for a network that cannot, one that takes the card's square."""
    side = card.size + -card.size % card.stride
    outputs = {"candidates": {1: "candidates_count"}} | ({"maps": {1: "rows", 2: "columns"}} if card.outlines else {})
    axes = {"images": {1: "height", 2: "width"}} | outputs
    free = _traced(network, (3 * card.stride, 4 * card.stride), [*outputs], axes)
    # A size that tracing froze into the graph shows only at another size.
    if _agrees(free, network, (5 * card.stride, 2 * card.stride)) and _agrees(free, network, (side, side)):
        return free
    fixed = _traced(network, (side, side), [*outputs], None)
    if not _agrees(fixed, network, (side, side)):
        raise NoduleError("The exported graph does not give the network's output. Use the run itself as the model.")
    log.info("This model exports at one size only, so every image will be padded to %d x %d.", side, side)
    return fixed


def with_large_tiles(card: ModelCard, graph: bytes) -> ModelCard:
    """Tiles cost time where they overlap. A network that looks only at each place's surroundings can take larger ones.

    Attention and pooling over the whole input would see more than they were trained on, so those keep their tiles.
    """
    import onnx

    if card.scale is None:
        return card
    model = onnx.load_from_string(graph).graph
    takes_any_size = model.input[0].type.tensor_type.shape.dim[1].dim_param
    is_local = not any(node.op_type.startswith(_WHOLE_INPUT_OPS) for node in model.node)
    return replace(card, size=max(card.size, _LARGE_TILE)) if takes_any_size and is_local else card


def _noise(shape: tuple[int, int]) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (1, *shape, 3), np.uint8)


def _traced(
    network: nn.Module, shape: tuple[int, int], outputs: list[str], axes: dict[str, dict[int, str]] | None
) -> bytes:
    buffer = io.BytesIO()
    # Tracing takes a second where torch.export takes half a minute. Its warnings are settled by `_agrees`.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            FromBytes(network).eval(),
            (torch.from_numpy(_noise(shape)),),
            buffer,
            input_names=["images"],
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=_OPSET,
            dynamo=False,
        )
    return buffer.getvalue()


def _agrees(graph: bytes, network: nn.Module, shape: tuple[int, int]) -> bool:
    import openvino

    images, core = _noise(shape), openvino.Core()
    expected = output_arrays(torch_forward(network)(images))
    try:
        model = core.read_model(graph)
        model.reshape(list(images.shape))
        outputs = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(images).to_tuple()
    except RuntimeError:
        return False
    pairs = zip(outputs, expected, strict=True)
    return all(a.shape == b.shape and np.allclose(a, b, _TOLERANCE, _TOLERANCE) for a, b in pairs)


def convert(
    graph: bytes, format: str, calibration: list[np.ndarray] | None = None, float_ends: bool = False
) -> Callable[[ModelCard], bytes]:
    """Convert once, to INT8 if given inputs to calibrate on. The result makes the file's bytes with any card."""
    import onnx
    import openvino

    model = onnx.load_from_string(graph) if format == "onnx" else openvino.convert_model(io.BytesIO(graph))
    if calibration:
        model = quantise(model, calibration, float_ends)
    return partial(_onnx_file if format == "onnx" else _openvino_file, model)


def _onnx_file(model: Any, card: ModelCard) -> bytes:
    import onnx

    onnx.helper.set_model_props(model, {CARD_KEY: msgspec.json.encode(card).decode()})
    return model.SerializeToString()


def _openvino_file(model: Any, card: ModelCard) -> bytes:
    import openvino

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        xml = Path(folder, "model.xml")
        openvino.save_model(model, xml)  # float weights are stored in half precision
        return pack_openvino(msgspec.json.encode(card), xml.read_bytes(), xml.with_suffix(".bin").read_bytes())
