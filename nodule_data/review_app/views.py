"""Which saved views a review has, and how much is in each."""

from msgspec.structs import replace

from nodule_data.evaluation.causes import FN_CAUSES, FP_CAUSES
from nodule_data.review_app.content import Content
from nodule_data.review_app.schema import MODELS, NEIGHBOURS, SUGGESTIONS, TRUTH
from nodule_data.review_app.setup import View
from nodule_data.review_app.words import ROLES

_IMAGES = "#9aa0a6"  # the colour of a view of whole images


def saved_views(content: Content) -> list[View]:
    """The views that hold something, and the false negatives even if there are none: the App opens on those."""
    views = [*_error_views(content), *_comparison_views(content)]
    if content.suspects is not None:
        note = "Labels that may be wrong, the most likely first. Accept one to make the change that it shows."
        view = View("Suggestions", note, len(content.suspects), ROLES["suggestion"].colour, SUGGESTIONS)
        views.append(replace(view, sort="suspicion", beside=(TRUTH,)))
    views.append(View("Audit findings", "Images with a finding.", len(content.findings), _IMAGES, having="findings"))
    return [view for view in views if view.count or view.name == "False negatives"]


def _error_views(content: Content) -> list[View]:
    if not content.evaluations:
        return []
    model, evaluation = MODELS[0], content.evaluations[0]
    missed = View("False negatives", "Defects that were missed.", 0, ROLES["missed"].colour, TRUTH)
    missed = replace(missed, beside=(model.field, model.near_misses, NEIGHBOURS))
    alarms = View("False positives", "Predictions with no label.", 0, ROLES["false_alarm"].colour, model.field)
    alarms = replace(alarms, sort="confidence", beside=(TRUTH,))
    views = []
    for outcome, whole, prefix, causes in (
        ("fn", missed, "Missed", FN_CAUSES),
        ("fp", alarms, "False alarm", FP_CAUSES),
    ):
        counts = evaluation.boxes["cause"][evaluation.boxes["outcome"] == outcome].value_counts()
        views.append(replace(whole, count=int(counts.sum()), where={model.key: outcome}))
        for cause, title in causes.items():
            name, where = f"{prefix}: {cause.replace('_', ' ')}", {model.key: outcome, model.cause: cause}
            views.append(replace(whole, name=name, description=title, count=int(counts.get(cause, 0)), where=where))
    wrong = int((evaluation.images["fp"] + evaluation.images["fn"] > 0).sum())
    views.append(View("Worst images", "Most errors first.", wrong, _IMAGES, sort="errors", having="errors"))
    return views


def _comparison_views(content: Content) -> list[View]:
    if len(content.evaluations) < 2:
        return []
    first, second = (e.boxes["outcome"][e.boxes["kind"] == "truth"].to_numpy() for e in content.evaluations)
    names = [evaluation.name for evaluation in content.evaluations]
    return [
        View(
            f"Found only by the {ordinal} run",
            f"Defects that {name} found and the other run missed.",
            int(((first == a) & (second == b)).sum()),
            ROLES["found"].colour,
            TRUTH,
            {MODELS[0].key: a, MODELS[1].key: b},
            beside=tuple(field for model in MODELS for field in (model.field, model.near_misses)),
        )
        for ordinal, name, a, b in (("first", names[0], "tp", "fn"), ("second", names[1], "fn", "tp"))
    ]
