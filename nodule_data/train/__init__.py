"""Models, recipes, training and export."""

import logging
import os

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read when timm imports the hub's client
logging.getLogger("torch.utils.flop_counter").setLevel(logging.ERROR)  # it warns if Triton is not installed
