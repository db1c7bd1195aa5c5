"""`demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nodule_data.cli.console import emit
from nodule_data.cli.options import Json, Overwrite, Seed

if TYPE_CHECKING:
    from nodule_data.evaluation.evaluation import Evaluation
    from nodule_data.review_app.review import Review


def command(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The folder for the plates, the dataset and the run.")],
    plates: Annotated[int, typer.Option(min=20, help="How many plates to generate.")] = 240,
    minutes: Annotated[float, typer.Option(min=0.05, help="The time for training.")] = 4.0,
    seed: Seed = 0,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The App's port. Default: 5151, if it is free.")
    ] = None,
    no_app: Annotated[bool, typer.Option("--no-app", help="Load the results and exit.")] = False,
    line: Annotated[bool, typer.Option("--line", help="End with a simulated line in place of the App.")] = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Run the whole loop on synthetic plates, in about five minutes.

    Run it again to continue after a stop, or to open the App again.
    """
    from nodule_data.system import extras
    from nodule_data.system.plurals import counted
    from nodule_data.workflows.demo import demo, demo_line

    for extra in ("station", "plant") if line else ():
        extras.require(extra)

    def show(evaluation: "Evaluation", review: "Review") -> None:
        summary, report = evaluation.summary(), out / "run" / "report.html"
        text = f"mAP@0.5 on synthetic test plates: {summary['map50']:.3f}. The report is {report}\n{review.text()}"
        result = {"run": out / "run", "test": summary, "review": review, "url": review.url}
        if line:
            result["line"] = sorted_plates = demo_line(out, seed)
            passed, rejected = map(len, sorted_plates.values())
            text += f"\nThe PLC passed {counted(passed, 'plate')}, and rejected {rejected}."
        emit(as_json, result, text)

    no_app = no_app or line
    result = demo(out, plates, minutes, seed, port=port, app=not no_app, overwrite=overwrite, ready=show)
    if no_app:
        show(*result)
