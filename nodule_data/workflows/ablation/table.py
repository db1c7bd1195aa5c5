"""The result of an ablation: one table of accuracy and cost, for the terminal, a spreadsheet and a page."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from nodule_data.evaluation.evaluate import evaluate
from nodule_data.evaluation.evaluation import Evaluation
from nodule_data.evaluation.intervals import RISK, difference
from nodule_data.evaluation.report.page import Page
from nodule_data.evaluation.summary import number, span, text_table
from nodule_data.runs.run import Run
from nodule_data.system.csv_files import write_csv
from nodule_data.system.held_files import side_file

log = logging.getLogger(__name__)

_CURVES = {"loss_box": "Box loss", "loss_obj": "Objectness loss", "loss_cls": "Class loss", "map50": "mAP@0.5 on val"}


@dataclass(frozen=True, eq=False)
class Ablation:
    FILES: ClassVar = ("table.csv", "report.html")

    folder: Path
    runs: Mapping[str, Run]
    table: pd.DataFrame  # one line a row of the grid, indexed by its name
    budget: str
    split: str
    images: int
    latency_on: str

    def summary(self) -> dict[str, Any]:
        """What `ablate --json` prints."""
        rows = self.table.astype(object).where(self.table.notna(), None).to_dict("index")
        shared = {"budget": self.budget, "split": self.split, "images": self.images, "latency_on": self.latency_on}
        return {"out": str(self.folder), **shared, "rows": rows}

    def notes(self) -> list[str]:
        notes = [
            f"Each row trained for {self.budget}. Scores are on {self.split}, {self.images:,} images, at thresholds "
            "chosen on val.",
            "Intervals are 95%, from resampling images: they do not cover the effect of the seed.",
            f"Parameters have batch norm folded, and MB are in half precision. GFLOPs and ms are for one square input; "
            f"ms in PyTorch on {self.latency_on}.",
        ]
        if 0 < len(random := self.table.index[~self.table.pretrained]) < len(self.table):
            notes.append(f"These started from random weights, so they need much more time: {', '.join(random)}.")
        return notes

    def cells(self) -> list[list[str]]:
        """The table as people read it, headings first."""
        against = f"against {self.table.index[0]}"
        headings = ["precision", "recall", "mAP@0.5", "interval", against, "mAP@0.5:0.95", "parameters", "GFLOPs"]
        lines = [["", *headings, "MB", "ms", "px", "epochs"]]
        for place, row in enumerate(self.table.itertuples()):
            known = pd.notna(row.map50_low)
            interval = span((row.map50_low, row.map50_high) if known else None)
            gain = span((row.gain_low, row.gain_high) if pd.notna(row.gain_low) and place else None, "{:+.3f}")
            scores = [*map(number, (row.precision, row.recall, row.map50)), interval, gain, number(row.map)]
            costs = [f"{row.parameters_fused:,}", f"{row.gflops:.2f}", f"{row.size_mb:.2f}", f"{row.latency_ms:.1f}"]
            lines.append([row.Index, *scores, *costs, str(row.imgsz), f"{row.epochs:.1f}"])
        return lines

    def text(self) -> str:
        files = ", ".join(str(self.folder / name) for name in self.FILES if (self.folder / name).exists())
        return "\n".join([*text_table(self.cells()), "", *self.notes(), f"Wrote {files}"])

    def save(self) -> None:
        table_file, page_file = (self.folder / name for name in self.FILES)
        page = Page("Ablation", self.folder.name)
        headings, *lines = self.cells()
        page.table(pd.DataFrame(lines, columns=headings))
        page.notes(self.notes())
        page.section(
            "Curves", "Each box loss and each head has its own scale: compare how they fall, not their levels."
        )
        histories = {name: _history(run) for name, run in self.runs.items()}
        for column, title in _CURVES.items():
            known = {name: h.dropna(subset=column) for name, h in histories.items() if column in h and h[column].any()}
            if known:
                page.lines({name: (h.epoch, h[column]) for name, h in known.items()}, title, "epoch")
        again = "Run the same command with --resume to write it."
        with side_file(again):
            page.save(page_file)
        with side_file(again):
            write_csv(self.table.reset_index(), table_file)


def measure(runs: Mapping[str, Run], folder: Path, budget: str) -> Ablation:
    """Score finished runs that share their test images. Latency is taken here, one row after another."""
    from nodule_data.train import costs
    from nodule_data.train.checkpoint import load_network
    from nodule_data.train.machine import find_machine
    from nodule_data.train.models.table import MODELS

    machine, rows = find_machine(None, amp=False), {}
    log.info("Measuring %d rows on %s.", len(runs), machine)
    first = evaluate(next(iter(runs.values())))
    for name, run in runs.items():
        network, card = load_network(run)
        recipe = run.record.recipe
        model = recipe.model
        assert model
        has_weights = network.backbone.pretrained if model in MODELS else not model.endswith(".yaml")
        rows[name] = {
            **_scores(evaluate(run), first, len(runs) - 1),
            **costs.static_costs(network, card.size),
            "latency_ms": costs.latency_ms(network.to(machine.devices[0]), card.size),
            "imgsz": card.size,
            "epochs": _history(run).epoch.max(),
            "pretrained": bool(recipe.weights or (recipe.pretrained and has_weights)),
            "run": run.folder.relative_to(folder).as_posix(),
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("row")
    return Ablation(folder, runs, table, budget, first.split, len(first.dataset.samples), str(machine))


def _scores(evaluation: Evaluation, first: Evaluation, rivals: int) -> dict[str, float]:
    """`gain` is the paired difference in mAP@0.5 from the first row. Its intervals hold together for all `rivals`."""
    figures = evaluation.figures
    scores = {name: figures[name].draws[0] for name in ("precision", "recall", "map50", "map")}
    scores["gain"] = scores["map50"] - first.figures["map50"].draws[0]
    intervals = {name: figures[name].interval() for name in ("map50", "map")}
    intervals["gain"] = difference(first.figures["map50"], figures["map50"], RISK / 2 / max(rivals, 1))
    for name, interval in intervals.items():
        scores[f"{name}_low"], scores[f"{name}_high"] = interval or (float("nan"),) * 2
    return scores


def _history(run: Run) -> pd.DataFrame:
    from nodule_data.train.fit.monitor import HISTORY

    path = run.folder / HISTORY
    return pd.read_csv(path) if path.exists() else pd.DataFrame()
