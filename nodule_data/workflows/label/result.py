"""Where a labelling job stands."""

from msgspec import Struct

from nodule_data.system.findings import Finding
from nodule_data.system.plurals import counted
from nodule_data.workflows.label.effort import Effort, progress_text


class Labelling(Struct, frozen=True):
    """What `label --json` prints."""

    folder: str  # the pages
    files: dict[str, str]  # each Labelme file that is not done yet, to its image's name in the data
    done: int  # photographs with labels
    remaining: int
    run: str | None
    edits: tuple[Effort, ...]  # for each finished page, in order
    still_pays: bool | None  # None: too early to say
    findings: tuple[Finding, ...] = ()

    def text(self) -> str:
        lines = [progress_text(self.done, self.remaining, self.edits)]
        if self.files:
            lines.append(
                f"Not finished: {counted(len(self.files), 'image')} in {self.folder}. Run `label` again to continue. "
                "With --no-app, first correct each in Labelme and tick 'done'."
            )
        if self.run and self.done:  # a part of a photograph gives suggestions, but no data to go on with
            lines.append(f'The model is in {self.run}. Next: nodule-data retrain "{self.run}" --out NEW --minutes 10')
        return "\n".join(lines)
