"""Each kind of finding in plain words, with its remedy. A kind without a row has its remedy in its own messages."""

from typing import NamedTuple


class Advice(NamedTuple):
    title: str
    remedy: str


_ADVICE = {
    "leakage": Advice(
        "Related images in different splits",
        "A model is scored on what it has learned. Run `nodule-data split` to make new splits, or let `train` leave "
        "the train copies out.",
    ),
    "unreadable-image": Advice("Images that cannot be read", "Copy each again from where it was taken, or delete it."),
    "blank-image": Advice("Blank images with boxes", "Put the real image back, or delete it with its labels."),
    "recurring-part": Advice("The same parts, photographed again", "Run `nodule-data split` with the --group below."),
    "duplicate-box": Advice("Boxes drawn twice", "Open each file in your labelling tool and delete one of the two."),
    "conflicting-box": Advice("One defect with two classes", "Delete the box that has the wrong class."),
    "clipped": Advice(
        "Shapes that reach past the edge",
        "They are cut at the edge when read. If they reach far past it, check that the image was not resized.",
    ),
    "degenerate": Advice("Shapes with no area", "They are left out. Delete them, or draw them again."),
    "small-box": Advice("Boxes too small to learn", "Train on tiles, or with a larger --imgsz."),
    "thin-box": Advice("Very thin boxes", "Train on tiles, or draw each in parts."),
    "similar-class": Advice(
        "Class names that may be misspelt", "Correct the name in the files below, or pass --rename to every command."
    ),
    "rare-class": Advice("Classes with few boxes", "Label more of them, or merge them into another with --rename."),
    "absent-class": Advice("Classes missing from a split", "Label more of them, or run `nodule-data split`."),
    "unlabelled": Advice("Images with no annotation", "Label them. If they show no defect, pass --unlabelled good."),
    "maybe-defective": Advice(
        "Images with no shapes, but a sign of a defect", "Draw their defects, or remove the sign that is named below."
    ),
    "no-group": Advice("Names that --group does not match", "Rename them, or change the pattern."),
    "unused-class": Advice("Classes with no box", "You need to do nothing, unless their labels were lost."),
}


def advice_on(code: str) -> Advice:
    return _ADVICE.get(code, Advice(code.replace("-", " ").capitalize(), ""))
