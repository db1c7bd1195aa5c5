"""What the App's keys and buttons do: give verdicts, edit labels and undo. It knows nothing of FiftyOne."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from bson import ObjectId

from nodule_data.converters.class_names import spellings
from nodule_data.dataset.geometry import area, clip
from nodule_data.dataset.model import XYXY, Box, Sample
from nodule_data.review_app import effects, marks, outlines, schema, words
from nodule_data.review_app.progress import Progress, progress
from nodule_data.review_app.review_files import Marked
from nodule_data.review_app.schema import (
    ACCEPT,
    APPLIED,
    CHECKED,
    FORMER_CLASS,
    HARD,
    LABEL_FIELDS,
    MODELS,
    REJECT,
    RENAME,
    TRUTH,
    Document,
)
from nodule_data.review_app.store import Store
from nodule_data.system.findings import NoduleError

CLEAR = "clear"
_UNDO_STEPS = 500


class Target(NamedTuple):
    image: str
    box: str | None  # None: the image as a whole


class _Step(NamedTuple):
    """What one key changed: each image's marks before and after."""

    target: Target
    images: list[tuple[Document, Document]]


class Desk:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._changed: set[ObjectId] = set()  # the images whose patches are out of date
        self._progress: dict[ObjectId, Progress] = {}
        self._steps: deque[_Step] = deque(maxlen=_UNDO_STEPS)

    def survey(self) -> dict[str, Any]:
        """The state of every verdict. `apply` may have run since the last time."""
        with self.store.lock:
            self._progress.clear()
            self._follow(self.store.files.read_all())
            return self._report(list(self._progress))

    def take_in(self, since: datetime) -> None:
        """Save what FiftyOne's own tools have changed."""
        with self.store.lock:
            self._changed.update(self.store.save_marks(since))

    def take_changed(self) -> list[ObjectId]:
        """The images that have changed since the last call."""
        with self.store.lock:
            changed, self._changed = self._changed, set()
        return list(changed)

    def picture(self, target: Target) -> dict[str, Any]:
        """An image with its boxes, and what accepting the target would do."""
        sent, document = self.store.image(ObjectId(target.image))
        faint, loaded = [model.below for model in MODELS], marks.loaded_boxes(sent)
        boxes = [
            _shown(field, box, sent) | {"outline": outlines.shares_of(box, loaded.get(box["_id"]), sent)}
            for field in LABEL_FIELDS
            for box in (marks.labels(document) if field == TRUTH else schema.detections(document, field))
            if field not in faint or box.get("tags") or str(box["_id"]) == target.box
        ]
        offer = "The labels are right, and stay."
        if target.box and (found := _find(document, target.box)):
            field, box = found
            offer = "The label is right, and stays."
            if field != TRUTH:
                offer = (effects.effect_of(box) or effects.foresee(box, ACCEPT, document, sent)).text()
        return {
            "name": sent.name,
            "split": sent.split,
            "file": document["filepath"],
            "size": (sent.width, sent.height),
            "findings": document.get("finding_notes"),
            "tags": schema.tags_of(document),
            "boxes": boxes,
            "offer": offer,
        }

    def judge(self, targets: Sequence[Target], verdict: str) -> dict[str, Any]:
        """Give one verdict, a star or `CLEAR` to each target that can take it."""
        if not (verdict in (HARD, CLEAR) or schema.is_verdict(verdict)):
            raise NoduleError(f"'{verdict}' is no verdict.")
        if verdict.startswith(RENAME):
            verdict = RENAME + self._spelt(verdict.removeprefix(RENAME))
        return self._change(targets, lambda marked, box: _give(marked, box, verdict))

    def draw(self, target: Target, label: str, xyxy: XYXY) -> dict[str, Any]:
        """Move the target, which is a label, or with no box as the target add one. The report's `box` is its id."""
        drawn = []

        def change(marked: Marked, id_: str | None) -> None:
            sent, document = marked
            box = Box(self._spelt(label), clip(xyxy, sent.width, sent.height))
            if not box.label or area(box.xyxy) <= 0:
                raise NoduleError("The box has no area inside the image." if box.label else effects.NO_NAME)
            if id_ is None:
                if marks.find_label(marks.live_labels(document), box, sent):
                    raise NoduleError("That label is there already.")
                id_ = str(marks.add_label(document, box, sent)["_id"])
            field, detection = _box(document, id_)
            if field != TRUTH:
                raise NoduleError("Only a label can be moved. Accept this box first.")
            detection["bounding_box"] = schema.to_relative(box.xyxy, sent)
            drawn.append(id_)

        return self._change([target], change) | {"box": drawn[0]}

    def undo(self) -> dict[str, Any]:
        """Take back the last step. The report's `target` is where it was made."""
        with self.store.lock:
            if not self._steps:
                raise NoduleError("There is nothing to undo.")
            step, restored = self._steps.pop(), []
            for before, after in step.images:
                sent, document = self._image(before["_id"])
                if _marks_of(document) != after:
                    raise NoduleError(f"{sent.name} was changed in another way since, so that step stays.")
                _restore(document, before)
                restored.append(Marked(sent, document))
            return self._put(restored) | {"target": step.target._asdict()}

    def _change(self, targets: Sequence[Target], change: Callable[[Marked, str | None], None]) -> dict[str, Any]:
        """One step. The report's `refused` says why some targets were left out; if all are, that is an error."""
        if not targets:
            raise NoduleError("Select patches first, or press Enter to judge them one by one.")
        by_image, refused = defaultdict(list), []
        for image, box in targets:
            by_image[ObjectId(image)].append(box)
        with self.store.lock:
            images, step = [], _Step(targets[0], [])
            for marked in map(self._image, by_image):
                document, boxes = marked.document, by_image[marked.document["_id"]]
                before = _marks_of(document)
                reasons = [reason for box in boxes if (reason := _attempt(change, marked, box))]
                refused += reasons
                if len(reasons) < len(boxes):
                    images.append(marked)
                    step.images.append((before, _marks_of(document)))
            if not images:
                raise NoduleError(refused[0])
            report = self._put(images)
            self._steps.append(step)
            return report | {"refused": refused}

    def _spelt(self, name: str) -> str:
        """A class as `apply` would write it, which takes "Pit" for the known "pit"."""
        header, name = self.store.header(), name.strip()
        return spellings(Counter([name]), header.dataset.classes if header else (), {})[name] if name else ""

    def _image(self, id_: ObjectId) -> Marked:
        if not self.store.in_step(id_):
            raise NoduleError(f"{self.store.files.folder} was changed from outside. Stop `review`, and start it again.")
        return self.store.image(id_)

    def _put(self, images: list[Marked]) -> dict[str, Any]:
        for marked in images:
            self.store.put(marked)
        self._follow(images)
        ids = [document["_id"] for _, document in images]
        self._changed.update(ids)
        return self._report(ids)

    def _follow(self, images: list[Marked]) -> None:
        """Work out the images' progress, and show it in the grid."""
        if not (images and (header := self.store.header())):
            return
        for (_, document), now in zip(images, progress(header, images, self.store.files), strict=True):
            self._progress[document["_id"]] = now
            if self.store.tag_applied(document["_id"], {id_ for id_, state in now.states.items() if state == APPLIED}):
                self._changed.add(document["_id"])

    def _report(self, ids: list[ObjectId]) -> dict[str, Any]:
        waiting = sum(image.waiting for image in self._progress.values())
        return {"states": {str(id_): self._progress[id_].states for id_ in ids}, "waiting": waiting}


def _find(document: Document, id_: str) -> tuple[str, Document] | None:
    boxes = ((field, box) for field in LABEL_FIELDS for box in schema.detections(document, field))
    return next(((field, box) for field, box in boxes if str(box["_id"]) == id_), None)


def _box(document: Document, id_: str) -> tuple[str, Document]:
    if (found := _find(document, id_)) is None:
        raise NoduleError("That box is no longer there.")
    return found


def _attempt(change: Callable[[Marked, str | None], None], marked: Marked, box: str | None) -> str:
    """Why the change was refused, in which case it has left no trace. Empty if it was made."""
    before = _marks_of(marked.document)
    try:
        change(marked, box)
    except NoduleError as error:
        _restore(marked.document, before)
        return str(error)
    return ""


def _give(marked: Marked, id_: str | None, verdict: str) -> None:
    """Raises if the verdict would have no effect."""
    sent, document = marked
    field, item = _box(document, id_) if id_ else (None, document)
    refusal = ""
    if verdict == HARD:
        refusal = effects.star_refusal(sent)
        item["tags"] = list(dict.fromkeys([*schema.tags_of(item), HARD]))
    elif verdict == CLEAR:
        kept = [tag for tag in schema.tags_of(item) if not (schema.is_verdict(tag) or tag in (HARD, CHECKED))]
        if kept == schema.tags_of(item) and not (field == TRUTH and _clear_causes(item, marked)):
            refusal = "There is no verdict to clear."
        item["tags"] = kept
        effects.settle(document, sent)
    elif field is None:
        refusal = "" if verdict == ACCEPT else "Select a box first. A whole image can only be accepted or starred."
        item["tags"] = list(dict.fromkeys([*schema.tags_of(item), CHECKED]))
    elif field == TRUTH:
        if marks.verdicts(item) and verdict == RENAME + (item.get("label") or ""):  # back to its own class
            verdict = ACCEPT
        refusal = effects.label_refusal(item, verdict)
        marks.set_verdict(item, verdict)
    else:
        marks.set_verdict(item, None)
        effects.settle(document, sent)
        refusal = "" if verdict == REJECT else effects.foresee(item, verdict, document, sent).refusal
        marks.set_verdict(item, verdict)
        effects.settle(document, sent)
    if refusal:
        raise NoduleError(refusal)


def _clear_causes(label: Document, marked: Marked) -> bool:
    """Clear what changed a label that bears no tag: its class of an earlier load, or verdicts on other boxes."""
    if FORMER_CLASS in label:
        label["label"] = label.pop(FORMER_CLASS)
        return True
    sent, document = marked
    causes = [
        proposal
        for proposal in schema.proposals(document)
        if (effect := effects.effect_of(proposal)) and effects.touched_label(effect, document, sent) is label
    ]
    for proposal in causes:
        marks.set_verdict(proposal, None)
    return bool(causes)


def _marks_of(document: Document) -> Document:
    """A copy of all that a step can change. Steps replace a box's values, and never change one in place."""
    labels = [label | {"tags": schema.tags_of(label)} for label in schema.detections(document, TRUTH)]
    tagged = {p["_id"]: (schema.tags_of(p), p.get(schema.EFFECT)) for p in schema.proposals(document) if p.get("tags")}
    return {"_id": document["_id"], "tags": schema.tags_of(document), TRUTH: labels, "tagged": tagged}


def _restore(document: Document, saved: Document) -> None:
    document.update({"tags": saved["tags"], TRUTH: schema.wrap(saved[TRUTH])})
    for proposal in schema.proposals(document):
        proposal["tags"], effect = saved["tagged"].get(proposal["_id"], ([], None))
        proposal.pop(schema.EFFECT, None)
        if effect:
            proposal[schema.EFFECT] = effect


def _shown(field: str, box: Document, sent: Sample) -> dict[str, Any]:
    return {
        "id": str(box["_id"]),
        "is_label": field == TRUTH,
        "deleted": field == TRUTH and marks.is_deleted(box),
        "role": words.role(field, box),
        "label": marks.as_box(box, sent).label,
        "xyxy": schema.to_pixels(box, sent),
        "score": box.get("confidence"),
        "why": box.get(schema.WHY, ""),
        "explanation": words.explanation(box),
        "tags": schema.tags_of(box),
        "related": [box[name] for name in schema.LINKS if box.get(name)],
    }
