"""Labels that a model's out-of-sample predictions contradict."""

from nodule_data.evaluation.suspects.ranking import rank_suspects

__all__ = ["rank_suspects"]
