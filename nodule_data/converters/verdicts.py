"""Words that say whether a whole image is good: a folder's name, a tag, a flag or the value of a field."""

import re
from collections.abc import Iterable

from nodule_data.converters.unread_fields import NUMBERS_IN_A_BOX, numbers_in

_GOOD = re.compile(
    r"(?i)((?!not|no[nt]?[-_ ])[a-z]+[-_ ])?(good|ok|free|normal)|no[-_ ]?(defect|finding)s?|defectfree"
    r"|pass(ed)?|良品|合格|正常"
)
_BAD = re.compile(r"ng|n\.?ok|n\.?i\.?o\.?|not[-_ ]?(ok|good)|bad|fail(ed)?|defect(ive)?|reject(ed)?|不良品?|不合格")
# How far the labelling has come. The flags on this tool's own pages are among them.
_PROGRESS = re.compile(
    r"(?i)done|finished|completed?|checked|reviewed|verified|approved|accepted|labell?ed|annotated"
    r"|hard example|accept all suggestions"
)
_NO = frozenset({"0", "0.0", "false", "no", "n"})
_EMPTY = frozenset({"", "nan", "na", "n/a", "null", "none", "-", "-1", "[]", "{}", "background"})
_VERDICT_FIELD = re.compile(
    r"(is|has|n|num)?(status|result|verdict|judge?ment|label|class|category|ng|defect(s|ive|type|count)?|anomaly)"
)
_SHAPE_FIELD = re.compile(r"box|poly|mask|contour|segmentation")


def says_good(word: str) -> bool:
    """For words such as `good`, `OK`, `defect-free` or `MT_Free`."""
    return bool(_GOOD.fullmatch(word))


def doubtful_tags(tags: Iterable[str]) -> list[str]:
    """The tags or ticked flags that may name a defect."""
    return [tag for tag in tags if not says_good(tag) and not _PROGRESS.fullmatch(tag)]


def may_say_defective(name: str, text: str) -> bool:
    """For an unknown field or column of an image that has no shapes, and its content as text."""
    name, text = re.sub(r"[\W_]", "", name.lower()), text.strip().strip('"').lower()
    if says_good(name.removeprefix("is")):
        return text in _NO
    if text in _NO or text in _EMPTY or not doubtful_tags([text]):
        return False
    holds_shape = _SHAPE_FIELD.search(name) and len(numbers_in(text)) >= NUMBERS_IN_A_BOX
    return bool(holds_shape or _BAD.fullmatch(text) or _VERDICT_FIELD.fullmatch(name))
