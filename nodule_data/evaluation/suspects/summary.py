"""What a ranking comes to, for people and for programs."""

from typing import Any

import pandas as pd

from nodule_data.evaluation.suspects.doubts import KINDS, MERGED, PATTERNS, SHIFTED_LOT
from nodule_data.system.plurals import counted

_EXAMPLES = 10


def _direction(dx: float, dy: float) -> str:
    ways = ((dx, "to the right of", "to the left of"), (dy, "below", "above"))
    parts = [f"{abs(px):.0f} px {onward if px > 0 else back}" for px, onward, back in ways if round(px)]
    return " and ".join(parts) or "less than 1 px from"


def _lot(rows: pd.DataFrame) -> dict[str, Any]:
    first, images = rows.iloc[0], sorted(set(rows.image))
    where = f"{counted(len(images), 'image')} ({first.lot})"
    if first.pattern == SHIFTED_LOT:
        details = {"offset": [round(first.dx, 1), round(first.dy, 1)]}
        message = f"The labels of {where} lie {_direction(first.dx, first.dy)} their defects."
    else:
        details = {"label": first.label}
        message = f"{first.label} is never labelled in {where}, where the model sees {len(rows):,}."
    return {"pattern": first.pattern, "message": message, **details, "boxes": len(rows), "images": images}


def lot_findings(suspects: pd.DataFrame) -> list[dict[str, Any]]:
    """One finding for each mistake that a whole lot shares, the largest first."""
    rows = suspects[suspects.likely & (suspects.lot != "")]
    lots = rows.groupby(["pattern", "lot", rows.label.astype(str).where(rows.pattern != SHIFTED_LOT, "")])
    return sorted((_lot(lot) for _, lot in lots), key=lambda finding: -finding["boxes"])


def mistakes(suspects: pd.DataFrame) -> pd.DataFrame:
    """The likely rows, one for each wrong or missing label, with a `title` that names the mistake."""
    rows = suspects[suspects.likely & ~((suspects.pattern == MERGED) & (suspects.kind == "missing"))]
    return rows.assign(title=rows.pattern.where(rows.pattern != "", rows.kind).map(KINDS | PATTERNS))


def summarise_suspects(suspects: pd.DataFrame) -> dict[str, Any]:
    """What `suspects --json` prints."""
    likely = suspects[suspects.likely]
    return {
        "likely": len(likely),
        "kinds": {kind: int((likely.kind == kind).sum()) for kind in KINDS},
        "lots": lot_findings(suspects),
        "suspects": likely.drop(columns="likely").to_dict("records"),
    }


def describe_suspects(suspects: pd.DataFrame) -> str:
    if not suspects.likely.any():
        return "The models found no label that is likely to be wrong."
    lines = [finding["message"] for finding in lot_findings(suspects)]
    if len(errors := mistakes(suspects[suspects.lot == ""])):
        counts = "; ".join(f"{title.lower()} {count:,}" for title, count in errors.title.value_counts().items())
        lines.append(f"{counted(len(errors), 'likely label error')}{' besides' if lines else ''}: {counts}.")
        lines += [
            f"  {row.suspicion:.2f}  {row.image}: {row.title.lower()}, {row.label} at {row.x0:.0f},{row.y0:.0f}"
            for row in errors[:_EXAMPLES].itertuples()
        ]
    return "\n".join([*lines, "They are in the run's report.html. Judge them with `review` or `annotate`."])
