"""The FiftyOne plugin: buttons that set the verdict tags, and one that opens Labelme."""

from typing import Any

import fiftyone.operators as foo
from fiftyone.operators import types

from nodule_data.review_app.adapter import handover, stages
from nodule_data.review_app.schema import (
    ACCEPT,
    DELETE,
    HARD,
    LABEL_FIELDS,
    PROPOSAL_FIELDS,
    REJECT,
    RENAME,
    SUGGESTIONS,
    TRUTH,
    is_verdict,
)
from nodule_data.system.findings import NoduleError


def _selected_samples(ctx: Any) -> list[str]:
    return [ctx.current_sample] if ctx.current_sample else list(ctx.selected)


def _selected_boxes(ctx: Any) -> dict[str, list[str]]:
    """Ids by field: the selected boxes, or else the boxes of the selected patches."""
    boxes: dict[str, list[str]] = {}
    for label in ctx.selected_labels:
        boxes.setdefault(label["field"], []).append(label["label_id"])
    if not boxes and ctx.view._is_patches and (ids := _selected_samples(ctx)):
        patches = ctx.view.select(ids)
        for field in ctx.view._label_fields:
            boxes[field] = patches.values(patches._get_label_field_path(field, "id")[1], unwind=True)
    return {field: ids for field, ids in boxes.items() if ids}


class Button(foo.Operator):
    key: str
    label: str
    fields: tuple[str, ...] = LABEL_FIELDS  # those whose boxes it acts on
    for_images = True

    @property
    def config(self) -> Any:
        return foo.OperatorConfig(name=self.key, label=self.label, icon=f"/assets/{self.key}.svg")

    def resolve_placement(self, ctx: Any) -> Any:
        patches = ctx.view._label_fields if ctx.view._is_patches else None
        if not (set(patches) & set(self.fields) if patches else self.for_images or ctx.current_sample):
            return None
        place = types.Places.SAMPLES_VIEWER_ACTIONS if ctx.current_sample else types.Places.SAMPLES_GRID_ACTIONS
        asks = self.key == "rename"
        return types.Placement(place, types.Button(label=self.label, icon=f"/assets/{self.key}.svg", prompt=asks))

    def execute(self, ctx: Any) -> None:
        try:
            ctx.ops.notify(self.act(ctx), variant="success")
        except NoduleError as error:
            ctx.ops.notify(str(error), variant="warning")

    def act(self, ctx: Any) -> str:
        raise NotImplementedError


class Verdict(Button):
    """Gives the selected boxes one verdict tag, in place of any other."""

    needs = "Select patches, or open an image and select boxes."
    for_images = False

    def tag(self, ctx: Any) -> str | None:
        return self.key

    def act(self, ctx: Any) -> str:
        tag, selected = self.tag(ctx), _selected_boxes(ctx)
        boxes = {field: ids for field, ids in selected.items() if field in self.fields}
        if boxes:
            for field, ids in boxes.items():
                # The patches on the screen are a copy, which is tagged as well.
                copies = [ctx.view._dataset] if ctx.view._is_patches and ctx.view.has_sample_field(field) else []
                for dataset in (ctx.dataset, *copies):
                    chosen = dataset.select_labels(ids=ids, fields=field)
                    if old := [name for name in chosen.count_label_tags(field) if is_verdict(name)]:
                        chosen.untag_labels(old, field)
                    if tag:
                        chosen.tag_labels(tag, field)
            what = f"boxes: {sum(map(len, boxes.values()))}"
        elif self.for_images and not selected and (ids := _selected_samples(ctx)):
            images = ctx.dataset.select(ids)
            images.tag_samples(tag) if tag else images.untag_samples(HARD)
            what = f"images: {len(ids)}"
        else:
            raise NoduleError(self.needs)
        stages.drop_patches(ctx.dataset, but=ctx.view._dataset.name)
        ctx.ops.clear_selected_labels()
        ctx.ops.clear_selected_samples()
        ctx.ops.reload_dataset()
        return f"Tagged '{tag}' ({what}). `nodule-data apply` writes it." if tag else f"Cleared ({what})."


class Accept(Verdict):
    key, label, fields = ACCEPT, "Accept the prediction or suggestion", PROPOSAL_FIELDS
    needs = "Select predictions or suggestions to accept: as patches, or as boxes in an open image."


class Reject(Verdict):
    key, label, fields = REJECT, "Reject the prediction or suggestion", PROPOSAL_FIELDS
    needs = "Select predictions or suggestions to reject: as patches, or as boxes in an open image."


class Delete(Verdict):
    key, label, fields = DELETE, "Delete the label", (TRUTH,)
    needs = f"Select {TRUTH} boxes to delete. In {SUGGESTIONS}, accept a spurious one."


class Hard(Verdict):
    key, label, for_images = HARD, "The label is right: a hard example", True


class Clear(Verdict):
    key, label, for_images = "clear", "Clear the verdict", True

    def tag(self, ctx: Any) -> None:
        return None


class Rename(Verdict):
    key, label = "rename", "Change the class"

    def resolve_input(self, ctx: Any) -> Any:
        inputs = types.Object()
        known = types.AutocompleteView(choices=[types.Choice(name, label=name) for name in ctx.dataset.default_classes])
        inputs.str("name", label="Class", description="Pick one, or type a new one.", required=True, view=known)
        return types.Property(inputs, view=types.View(label=self.label))

    def tag(self, ctx: Any) -> str:
        return RENAME + ctx.params["name"].strip()


class OpenInLabelme(Button):
    key, label = "labelme", "Open the selection in Labelme"

    def act(self, ctx: Any) -> str:
        if (labelme := handover.LABELME.get(ctx.dataset.name)) is None:
            raise NoduleError("This App was started for other data. Run `nodule-data review` on this one.")
        if not (ids := _selected_samples(ctx)):
            raise NoduleError("Select the images or patches to open.")
        images = ctx.dataset.select(stages.image_ids(ctx.view.select(ids)), ordered=True)
        folder = labelme.open(images.values("name"))
        return f"Opened in Labelme. When you have saved, run: nodule-data apply {folder}"


class ShowTags(foo.Operator):
    """Verdicts must be seen on the grid, and a dataset's own settings cannot switch tags on."""

    @property
    def config(self) -> Any:
        return foo.OperatorConfig(name="show_tags", unlisted=True, on_dataset_open=True)

    def execute(self, ctx: Any) -> None:
        if shown := ctx.dataset.app_config.active_fields:
            ctx.ops.set_active_fields([*shown.paths, "tags", "_label_tags"])


def register(plugin: Any) -> None:
    for operator in (Accept, Reject, Delete, Rename, Hard, Clear, OpenInLabelme, ShowTags):
        plugin.register(operator)
