"""Old names, until their last users have moved."""

from nodule_data.inference.candidates import SCORING_CONF, Candidates, select
from nodule_data.inference.inputs import PAD_VALUE, Prepared, Size, prepare, resize
from nodule_data.inference.predictor import Predictor as Detector

__all__ = ["PAD_VALUE", "SCORING_CONF", "Candidates", "Detector", "Prepared", "Size", "prepare", "resize", "select"]
