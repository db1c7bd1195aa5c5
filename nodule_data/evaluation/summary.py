"""An evaluation in words, for the terminal and the report."""

from collections.abc import Mapping, Sequence
from typing import Any

from nodule_data.evaluation.answer import evaluation_answer
from nodule_data.evaluation.causes import FN_CAUSES, FP_CAUSES
from nodule_data.evaluation.evaluation import Evaluation
from nodule_data.evaluation.titles import METRICS, OUTLINE_METRICS, metric_format, split_title
from nodule_data.system.plurals import counted

NOT_MEASURED = "not measured"


def number(value: float | None, pattern: str = "{:.3f}") -> str:
    return NOT_MEASURED if value is None or value != value else pattern.format(value)


def span(interval: Sequence[float] | None, pattern: str = "{:.3f}") -> str:
    return f"{pattern.format(interval[0])} to {pattern.format(interval[1])}" if interval else ""


def text_table(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """Aligned lines: the first `left` columns to the left, the rest to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(f"{cell:{'<' if i < left else '>'}{widths[i]}}" for i, cell in enumerate(row)).rstrip()
        for row in rows
    ]


def images_text(evaluation: Evaluation) -> str:
    images, photographs = len(evaluation.dataset.samples), evaluation.photographs
    related = f" (which count as {photographs:,}, since some are related)" if photographs < images else ""
    return f"{counted(images, 'image')}{related}"


def operating_point(summary: Mapping[str, Any]) -> str:
    where = split_title(summary["conf_chosen_on"])
    rule = {
        "f1": f"each class's threshold at or near the best F1 on {where}",
        "recall": f"each class's threshold for recall {summary['recall_target']} on {where}",
        "given": "the threshold given",
        "default": "the default threshold",
    }[summary["conf_rule"]]
    return f"Counts are at IoU {summary['iou']:g} and {rule}."


def plate_sentence(plates: Mapping[str, Any]) -> str:
    def of(part: str, whole: str) -> str:
        return f"{plates[part]:,} of {plates[whole]:,}" if plates[whole] else f"{NOT_MEASURED} (none in the data)"

    return (
        f"Bad plates passed: {of('defective_passed', 'defective')}. "
        f"Good plates rejected: {of('good_rejected', 'good')}. "
        f"{count_sentence(plates)}\nGrades: {plates['rule']}"
    )


def count_sentence(plates: Mapping[str, Any]) -> str:
    relative = "" if plates["relative_count_error"] is None else f" ({plates['relative_count_error']:.1%})"
    right = "" if plates["grade_accuracy"] is None else f"; {plates['grade_accuracy']:.1%} of grades right"
    return f"Count error {plates['count_error']:.2f} a plate{relative}{right}."


def outline_figures(summary: Mapping[str, Any]) -> dict[str, tuple[str, str]]:
    """By title: each figure of the outlines, and its interval."""
    patterns = {key: f"{{:{metric_format(key)}}}" for key in OUTLINE_METRICS}
    return {
        title: (number(summary[key], patterns[key]), span(summary["intervals"][key], patterns[key]))
        for key, title in OUTLINE_METRICS.items()
    }


def outline_sentence(outlines: Mapping[str, Any]) -> str:
    sentences = []
    if outlines["found"]:
        sentences.append(
            f"The area error is the median of {counted(outlines['found'], 'found defect')}; "
            f"with its sign it is {outlines['area_bias']:+.1%}. "
            f"Their median error in length is {outlines['length_bias']:+.1%}."
        )
    if outlines["plates"]:
        predicted = outlines["covered_share"] + outlines["covered_share_bias"]
        sentences.append(f"Labels cover {outlines['covered_share']:.3%} of a plate, and predictions {predicted:.3%}.")
    return " ".join(sentences)


def _figure_lines(figures: Mapping[str, tuple[str, str]]) -> list[str]:
    width = max(map(len, figures)) + 1
    return [
        f"{title:<{width}} {value}" + (f"  (95% interval {interval})" if interval else "")
        for title, (value, interval) in figures.items()
    ]


def describe(evaluation: Evaluation, summary: Mapping[str, Any] | None = None) -> str:
    summary = summary or evaluation.summary()
    lines = [
        f"{evaluation.name} on {split_title(summary['split'])}: {images_text(evaluation)}",
        "",
        evaluation_answer(evaluation).text(),
        "",
    ]
    headline = ("map50", "map", "precision", "recall")
    lines += _figure_lines({METRICS[key]: (number(summary[key]), span(summary["intervals"][key])) for key in headline})
    titles = {"ap50": "AP@0.5", "ap": "AP@0.5:0.95"}
    if summary["outlines"]:
        lines += ["", *_figure_lines(outline_figures(summary)), outline_sentence(summary["outlines"])]
        titles["mask_ap50"] = "mask AP@0.5"
    lines += ["", operating_point(summary)]
    rows = [["class", *titles.values(), "precision", "recall", "conf", "tp", "fp", "fn"]]
    for name, row in summary["per_class"].items():
        figures = [number(row[key]) for key in (*titles, "precision", "recall", "conf")]
        rows.append([name, *figures, *(f"{row[key]:,}" for key in ("tp", "fp", "fn"))])
    lines += text_table(rows)
    rows = [["error", "cause", "count", "AP if fixed"]]
    for side, title, names in (("fn", "missed", FN_CAUSES), ("fp", "false alarm", FP_CAUSES)):
        for cause, row in summary["causes"][side].items():
            if row["count"]:
                rows.append([title, names[cause].lower(), f"{row['count']:,}", f"{row['ap_gain']:+.3f}"])
    if len(rows) > 1:
        lines += ["", *text_table(rows, left=2)]
    lines += ["", count_sentence(summary["plates"])]
    if remarks := [*summary["advice"], *(f"Note: {note}" for note in summary["notes"])]:
        lines += ["", *remarks]
    return "\n".join(lines)
