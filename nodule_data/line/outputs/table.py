"""The outputs that an option switches on."""

from collections.abc import Callable
from typing import Any

from nodule_data.line.options import LineOptions
from nodule_data.line.outputs.annotated_pictures import AnnotatedPictures
from nodule_data.line.outputs.csv_file import CsvFile
from nodule_data.line.outputs.output import Output

# By the name of the option. Each is given that option's value, and all the options.
OUTPUTS: dict[str, Callable[[Any, LineOptions], Output]] = {
    "annotated": AnnotatedPictures,
    "csv": CsvFile,
}


def chosen_outputs(options: LineOptions) -> list[Output]:
    return [make(value, options) for name, make in OUTPUTS.items() if (value := getattr(options, name))]
