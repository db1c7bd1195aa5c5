"""`audit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nodule_data.cli.console import emit, show_findings
from nodule_data.cli.dataset_options import Group, Sources, describe_dataset
from nodule_data.cli.options import Json
from nodule_data.cli.read_options import reads_data

if TYPE_CHECKING:
    from nodule_data.dataset.options import ReadOptions


@reads_data()
def command(
    options: "ReadOptions",
    data: Sources,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page with plots and pictures.")
    ] = None,
    imgsz: Annotated[int, typer.Option(min=1, help="Find the boxes that are too small at this input size.")] = 640,
    group: Group = None,
    as_json: Json = False,
) -> None:
    """Find bad images, bad labels, duplicates and leaks between splits. Exits with 1 on errors."""
    from nodule_data.curation.audit.audit import audit
    from nodule_data.curation.audit.copies import COPY_CODES, describe

    result = audit(data, imgsz, group, report, options=options)
    summary = result.summary()
    show_findings(finding for finding in result.findings if finding.code not in COPY_CODES)
    lines = [f"{describe_dataset(summary)}."]
    for label, counts in summary["per_class"].items():
        splits = ", ".join(f"{name} {count:,}" for name, count in counts.items())
        lines.append(f"{sum(counts.values()):>9,}  {label}" + (f"  ({splits})" if len(counts) > 1 else ""))
    lines += describe(result.families)
    totals = f"Errors: {summary['errors']:,}. Warnings: {summary['warnings'] - result.copy_count:,}."
    if result.copy_count:
        totals += f" Copies: {result.copy_count:,}, which --report and --json name."
    lines.append(f"{totals} Report: {report}" if report else totals)
    emit(as_json, summary, "\n".join(lines))
    if summary["errors"]:
        raise typer.Exit(1)
