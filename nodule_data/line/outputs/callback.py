"""Hands each plate to a Python function."""

from collections.abc import Callable

from nodule_data.line.grader import Result
from nodule_data.line.outputs.output import Output


class Callback(Output):
    def __init__(self, function: Callable[[Result], None]) -> None:
        self._function = function

    def send(self, result: Result) -> None:
        self._function(result)
