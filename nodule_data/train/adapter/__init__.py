"""Everything that depends on Ultralytics. It reads these variables on import, so they are set here first."""

import os

import torch
from platformdirs import user_cache_path

_settings = user_cache_path("nodule-data", appauthor=False)  # so that the user's own are neither read nor changed
if os.access(next(folder for folder in (_settings, *_settings.parents) if folder.exists()), os.W_OK):
    _settings.mkdir(parents=True, exist_ok=True)
os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0", YOLO_CONFIG_DIR=str(_settings))
os.environ.setdefault("OMP_NUM_THREADS", str(torch.get_num_threads()))
