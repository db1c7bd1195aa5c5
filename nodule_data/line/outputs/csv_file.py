"""This run's plates as a CSV file. They do not come from the log, which other lines may share."""

from pathlib import Path

from nodule_data.line.grader import Result
from nodule_data.line.log import LineLog, check_csv
from nodule_data.line.options import LineOptions
from nodule_data.line.outputs.output import Output
from nodule_data.line.pictures import free_path
from nodule_data.system.findings import NoduleError
from nodule_data.system.held_files import HeldFileError
from nodule_data.system.output import StrPath


class CsvFile(Output):
    def __init__(self, path: StrPath, options: LineOptions) -> None:
        check_csv(path, options.overwrite)
        self._path = Path(path)
        self._rows = LineLog(None)

    def send(self, result: Result) -> None:
        self._rows.add(result.plate)

    def close(self, completed: bool) -> None:
        with self._rows:
            if completed:  # part of a folder must not pass for the whole
                self._export()

    def _export(self) -> None:
        try:
            self._rows.export_csv(self._path)
        except HeldFileError as error:  # the plates have gone, so they cannot be graded again
            other = free_path(self._path.parent, self._path.stem, self._path.suffix)
            self._rows.export_csv(other)
            raise NoduleError(
                f"{self._path}: was not replaced, because another program has it open. The plates are in {other}."
            ) from error
