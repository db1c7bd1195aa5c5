"""From pixels to detections, without torch: the predictor, its card, the runtimes and tiles."""

import os

# OpenVINO, NNCF and ONNX Runtime report their use unless these are set before they are imported. They hold for this
# process and its children only; the libraries' own opt-out commands would change the user's global settings.
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", NNCF_CI="1", ORT_DISABLE_TELEMETRY="1")
