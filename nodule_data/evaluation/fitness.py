"""Whether a model is fit to grade plates."""

from collections.abc import Mapping

from nodule_data.evaluation.intervals import Figure

LIMIT = 0.05  # of bad plates that may pass, and of good plates that may be rejected
PLATE_ERRORS = ("passed_share", "rejected_share")


def over_limit(figures: Mapping[str, Figure]) -> list[str]:
    """The plate errors that are surely too common."""
    return [name for name in PLATE_ERRORS if (figures[name].interval() or (0, 1))[0] > LIMIT]


def is_rare(figure: Figure) -> bool:
    return (figure.interval() or (0, 1))[1] <= LIMIT


def fitness(figures: Mapping[str, Figure], tested: bool) -> str:
    """`yes` if a fair test shows both plate errors to be rare enough, `no` if one surely is not, else `not shown`."""
    if over_limit(figures):
        return "no"
    # A bad plate that only false alarms keep from passing was caught by luck.
    rare = all(is_rare(figures[name]) for name in (*PLATE_ERRORS, "unseen_share"))
    return "yes" if rare and tested else "not shown"
