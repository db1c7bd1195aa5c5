"""Runs exported models: on a GPU where a runtime finds one, else on the CPU through OpenVINO."""

import logging
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np

from nodule_data.inference.exported_file import Artefact, read_artefact
from nodule_data.inference.inputs import PAD_VALUE
from nodule_data.inference.predictor import Forward, Output, Predictor, as_output
from nodule_data.system import extras
from nodule_data.system.findings import NoduleError
from nodule_data.system.output import StrPath
from nodule_data.system.records import folder_kind

Device = Literal["auto", "cpu", "gpu"]

log = logging.getLogger(__name__)

_GPU_PROVIDERS = ("CUDAExecutionProvider", "DmlExecutionProvider", "MIGraphXExecutionProvider")
# A graph compiled for one shape runs faster, but compiling takes time and memory. A line has one shape.
COMPILED_SHAPES = 4
# Thresholds are set in f32. The defaults, bfloat16 on some processors and f16 on a GPU, move scores by up to 0.02.
_CONFIG = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
_CPU_CONFIG = {"ENABLE_CPU_PINNING": "NO"}  # pinned threads would stall when the decoder or the window takes their core


class OpenVinoForward:
    def __init__(self, graph: Any, device: str = "CPU") -> None:
        import openvino

        self._core, self._graph, self._device = openvino.Core(), graph, device
        self._requests: dict[tuple[int, ...] | None, Any] = {}

    def __call__(self, images: np.ndarray) -> Output:
        shape = images.shape if images.shape in self._requests or len(self._requests) < COMPILED_SHAPES else None
        if shape not in self._requests:
            graph = _with_candidates_by_column(self._graph.clone())
            if shape:
                graph.reshape(list(shape))
            config = _CONFIG | (_CPU_CONFIG if self._device == "CPU" else {})
            self._requests[shape] = self._core.compile_model(graph, self._device, config).create_infer_request()
        request = self._requests[shape]
        request.infer(images, share_inputs=True, share_outputs=True)
        by_column, *maps = (tensor.data.copy() for tensor in request.output_tensors)
        return as_output([by_column.transpose(0, 2, 1), *maps])


def _with_candidates_by_column(graph: Any) -> Any:
    """A network ends by turning columns into rows. A second turn cancels that, so OpenVINO leaves out both."""
    from openvino.preprocess import PrePostProcessor

    steps = PrePostProcessor(graph)
    steps.output(0).postprocess().convert_layout([0, 2, 1])
    return steps.build()


class OnnxForward:
    def __init__(self, model: bytes, provider: str) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # Windows' event tracing ignores the environment variable
        self._session = onnxruntime.InferenceSession(model, providers=[provider])
        if provider not in self._session.get_providers():
            raise RuntimeError(f"{provider} did not start")

    def __call__(self, images: np.ndarray) -> Output:
        return as_output(self._session.run(None, {self._session.get_inputs()[0].name: images}))


def load_exported(path: StrPath, device: Device = "auto") -> Predictor:
    """The predictor in a file that `export` made."""
    extras.require("inspect")
    if folder_kind(path) == "run":
        raise NoduleError(f"{path}: is a run. Export it first: nodule-data export {path} --format openvino --out FILE")
    artefact = read_artefact(path)
    if not artefact.card.picture_check:
        log.warning("%s: cannot tell a blurred or dim picture from a normal one. Export its run again.", path)
    return start(artefact, path, device)


def start(artefact: Artefact, name: StrPath, device: Device = "auto") -> Predictor:
    forward = None if device == "cpu" else _on_gpu(artefact)
    if forward is None and device == "gpu":
        raise NoduleError(
            f"{name}: no GPU can run it. Intel's need their driver; NVIDIA's need an ONNX export and onnxruntime-gpu. "
            "Or pass --device cpu."
        )
    engine = _fitted(forward or OpenVinoForward(artefact.graph), artefact)

    def guarded(images: np.ndarray) -> Output:
        try:
            return engine(images)
        except Exception as error:  # ONNX Runtime's errors have no narrower base
            cause = str(error).strip().rpartition("\n")[2]
            raise NoduleError(f"{name}: the model failed ({cause}). Export it again, or try --device cpu.") from error

    return Predictor(artefact.card, guarded)


def _on_gpu(artefact: Artefact) -> Forward | None:
    import openvino

    try:
        forward: Forward
        if artefact.onnx and (where := _gpu_provider()):
            forward = OnnxForward(artefact.onnx, where)
        else:
            core = openvino.Core()
            # OpenVINO lists other makers' cards too, but supports only Intel's.
            gpus = [name for name in core.available_devices if name.startswith("GPU")]
            where = next((name for name in gpus if "Intel" in core.get_property(name, "FULL_DEVICE_NAME")), None)
            if where is None:
                return None
            forward = OpenVinoForward(artefact.graph, where)
        side = artefact.card.size + -artefact.card.size % artefact.card.stride
        forward(np.zeros((1, side, side, 3), np.uint8))
    except Exception as error:  # drivers fail in many ways
        log.warning("The GPU cannot run this model: %s", error)
        return None
    log.info("Running on %s.", where)
    return forward


def _gpu_provider() -> str | None:
    if find_spec("onnxruntime") is None:  # the user adds the package for their kind of GPU
        return None
    import onnxruntime

    return next((name for name in _GPU_PROVIDERS if name in onnxruntime.get_available_providers()), None)


def _fitted(forward: Forward, artefact: Artefact) -> Forward:
    """A graph that could be exported for one size only gets inputs padded to that size."""
    shape = artefact.graph.input().get_partial_shape()
    if shape.is_dynamic:
        return forward

    def padded(images: np.ndarray) -> Output:
        gaps = [(0, whole - side) for whole, side in zip(shape.to_shape(), images.shape, strict=True)]
        return forward(np.pad(images, gaps, constant_values=PAD_VALUE))

    return padded
