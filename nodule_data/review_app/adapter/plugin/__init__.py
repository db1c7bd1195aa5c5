"""The FiftyOne plugin. Its buttons and its judging screen are in `web`, as plain JavaScript with no build step."""

from typing import Any

import fiftyone.operators as foo


class ShowTags(foo.Operator):
    """Verdicts must be seen on the grid, and a dataset's own settings cannot switch tags on."""

    @property
    def config(self) -> Any:
        return foo.OperatorConfig(name="show_tags", unlisted=True, on_dataset_open=True)

    def execute(self, ctx: Any) -> None:
        if shown := ctx.dataset.app_config.active_fields:
            ctx.ops.set_active_fields([*shown.paths, "tags", "_label_tags"])


def register(plugin: Any) -> None:
    plugin.register(ShowTags)
