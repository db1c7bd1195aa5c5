import dataclasses
import threading

import numpy as np
import pytest

from nodule_data.inference.predictor import Predictor
from nodule_data.line.sources import camera, inbox


@pytest.fixture
def stop(monkeypatch):
    """Ends a source that would otherwise hang a failing test."""
    monkeypatch.setattr(inbox, "SETTLE_S", 0.1)
    monkeypatch.setattr(camera, "RETRY_S", 0.05)
    event = threading.Event()
    timer = threading.Timer(60, event.set)
    timer.start()
    yield event
    timer.cancel()


@pytest.fixture
def wary_model(spot_model):
    """Finds the same region of every picture unfamiliar."""

    class Wary(Predictor):
        def predict(self, *args, **kwargs):
            prediction = super().predict(*args, **kwargs)
            picture = prediction.picture._replace(unfamiliar=np.array([[120, 120, 240, 240]], np.float32))
            return dataclasses.replace(prediction, picture=picture)

    return Wary(spot_model.card, spot_model.forward)
