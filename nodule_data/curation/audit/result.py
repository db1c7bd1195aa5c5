"""What an audit found."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from nodule_data.curation.audit.checks import Evidence, class_counts
from nodule_data.curation.audit.copies import Family
from nodule_data.dataset.model import Dataset
from nodule_data.system.findings import Finding

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Audit:
    dataset: Dataset
    evidence: tuple[Evidence, ...]  # errors first
    families: tuple[Family, ...] = ()  # each photograph that has copies

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(item.finding for item in self.evidence)

    def count(self, severity: str) -> int:
        return sum(item.finding.severity == severity for item in self.evidence)

    @property
    def copy_count(self) -> int:
        """How many of the warnings only say that an image is a copy."""
        return sum(len(family.samples) - 1 for family in self.families)

    def class_table(self) -> "pd.DataFrame":
        """Boxes of each class (rows) in each split (columns)."""
        import pandas as pd

        counts, classes = class_counts(self.dataset), self.dataset.classes
        columns = {split: [tally[label] for label in classes] for split, tally in counts.items()}
        return pd.DataFrame(columns, pd.Index(classes, name="class"))

    def summary(self) -> dict[str, Any]:
        """What `audit --json` prints. `images` and `splits` count labelled images, as `convert` does."""
        labelled = tuple(sample for sample in self.dataset.samples if sample.labelled)
        counts = class_counts(self.dataset)
        return replace(self.dataset, samples=labelled, findings=self.findings).summary() | {
            "good": sum(not sample.boxes for sample in labelled),
            "unlabelled": len(self.dataset.samples) - len(labelled),
            "per_class": {label: {split: counts[split][label] for split in counts} for label in self.dataset.classes},
            "copies": [[sample.name for sample in family.samples] for family in self.families],
            "class_files": {item.label: [s.name for s in item.samples] for item in self.evidence if item.label},
            "errors": self.count("error"),
            "warnings": self.count("warning"),
        }
