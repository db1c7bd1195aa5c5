"""Hands each plate to a Python function."""

import logging
from collections.abc import Callable

from nodule_data.line.grader import Result
from nodule_data.line.outputs.output import Output

log = logging.getLogger(__name__)


class Callback(Output):
    def __init__(self, function: Callable[[Result], None]) -> None:
        self._function = function

    def send(self, result: Result) -> None:
        try:
            self._function(result)
        except Exception:
            log.exception(
                "%s: the function that is given each plate has failed. The line continues.", result.plate.file
            )
