"""The folder of `label`. All that is needed to go on after a stop is in its files."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path

from nodule_data.annotation.fix_folder import STORE
from nodule_data.runs.run import Run, is_run
from nodule_data.system import records
from nodule_data.system.held_files import delete_folder, rename, side_file
from nodule_data.system.output import MANIFEST, StrPath, staged_folder
from nodule_data.system.own_work import own_work
from nodule_data.system.stored_paths import StoredPath


class _Work(records.Record, tag="labelling"):
    """The folder's `nodule-data.json`."""

    parent: StoredPath | None = None


def is_work(path: StrPath) -> bool:
    return records.folder_kind(path) == "labelling"


@dataclass(frozen=True)
class Work:
    folder: Path

    @classmethod
    def open(cls, out: StrPath, sources: tuple[str, ...]) -> "Work":
        """The folder at `out`, which is made if there is none."""
        if not is_work(out):
            with staged_folder(out, sources=sources) as folder:
                records.save(folder / MANIFEST, _Work())
        work = cls(Path(out).resolve())
        work.pages.mkdir(exist_ok=True)
        return work

    @property
    def pages(self) -> Path:
        """What Labelme opens."""
        return self.folder / "pages"

    @property
    def offers(self) -> Path:
        """A record of what each page was sent with."""
        return self.folder / ".offers"

    @property
    def store(self) -> Path:
        """The journal, and a receipt for each page that was taken in."""
        return self.folder / STORE

    @property
    def parent(self) -> Run | None:
        """The run that was given as --model."""
        path = records.load(self.folder / MANIFEST, _Work).parent
        return Run.open(path) if path else None

    def set_parent(self, run: Run) -> None:
        records.save(self.folder / MANIFEST, _Work(str(run.folder)))

    @property
    def run_folder(self) -> Path:
        return self.folder / "run"

    @property
    def _previous(self) -> Path:
        """Where the newest run waits while the next one is trained from it."""
        return self.folder / "previous-run"

    @property
    def run(self) -> Run | None:
        """The newest finished run."""
        runs = (Run(folder) for folder in (self.run_folder, self._previous) if is_run(folder))
        return next((run for run in runs if run.record.finished), None) or self.parent

    def clear_for_training(self) -> None:
        """Leave `run_folder` free."""
        self.settle_run()
        if self.run_folder.exists():
            rename(self.run_folder, self._previous)

    def settle_run(self) -> None:
        """Leave only the newest finished run, in `run_folder`. An older one stays if it holds a review's verdicts."""
        if not (is_run(self.run_folder) and Run(self.run_folder).record.finished):
            delete_folder(self.run_folder)
            if self._previous.exists():
                rename(self._previous, self.run_folder)
        elif (self._previous / MANIFEST).is_file() and any(own_work(self._previous / MANIFEST)):
            names = (self.folder / f"reviewed-run-{number}" for number in count(1))
            rename(self._previous, next(name for name in names if not name.exists()))
        else:
            with side_file():
                delete_folder(self._previous)
