"""The images of a file that labels many: where each is, and its split."""

import os
import re

from nodule_data.converters.drafts import Draft
from nodule_data.converters.tree import image_stem, split_named, stem

DEFECT = "defect"  # the class of shapes whose source names none


def split_in_name(path: str) -> str | None:
    return next(filter(None, map(split_named, re.split(r"[-_. ]", stem(path)))), None)


def find_listed(draft: Draft, written: str, split: str | None) -> None:
    """Give the draft the image that its file lists as `written`, and its split."""
    tree, path = draft.tree, draft.annotation or ""
    draft.place, draft.written = f"{written}: ", written
    found = tree.with_stem(image_stem(written))
    if len(found) == 1 and "/" not in written and "\\" not in written:
        draft.image = found[0]
    else:
        here = os.path.dirname(path)
        at_paths = (tree.at_path(folder, written) for folder in (here, os.path.join(here, "images"), tree.root))
        draft.image = next(filter(None, at_paths), None) or tree.find_image(
            path, [image_stem(written)], written, split or ""
        )
    draft.split = split or tree.split_of(path, draft.image)
