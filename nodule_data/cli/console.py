"""What every command shares: common options, and printing results and findings."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nodule_data.system.findings import Finding


_EXAMPLES = 3  # of each kind of finding, on the terminal


def _plain(value: Any) -> Any:
    if isinstance(value, Path):
        return str(value)
    return value.tolist()  # numpy scalars and arrays


def emit(as_json: bool, result: Any, text: str) -> None:
    """Print a command's result on stdout: `result` with `--json`, else `text`."""
    if as_json:
        import json

        import msgspec

        # The round trip turns NaN into null; json then escapes non-ASCII, which any console can print.
        text = json.dumps(msgspec.json.decode(msgspec.json.encode(result, enc_hook=_plain)))
    print(text, flush=True)


def show_findings(findings: "Iterable[Finding]") -> None:
    """List every error, and sum up repeated warnings."""
    kinds = defaultdict(list)
    for finding in findings:
        kinds[finding.severity, finding.code].append(finding)
    for (severity, code), group in sorted(kinds.items(), key=lambda item: item[0][0] == "error"):
        shown = group if severity == "error" else group[:_EXAMPLES]
        for finding in shown:
            print(f"{severity} [{code}] {finding.file}: {finding.message}", file=sys.stderr)
        if len(group) > len(shown):
            print(f"{severity} [{code}] and {len(group) - len(shown):,} more; --json lists all.", file=sys.stderr)
