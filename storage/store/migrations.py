"""Reading what earlier formats stored as today's values. `upgrade.py` rewrites a folder."""

import re
from typing import Any

from cohort.kernels.values import Finding, Severity
from cohort.storage.store.origin import Origin
from cohort.storage.store.records import Record

# Format 1 joined a visit's findings with semicolons. These are the places where it put one inside a finding.
ADVICE = re.compile(r"remove or rename all but one|rename it, or delete |the limit is |give each its own zip")
GIVEN_TO_FORMAT_1 = "masks given to release 0.1.0"


def finding_from(stored: dict[str, Any] | str, severity: Severity = "doubt") -> Finding:
    """Format 1 kept a finding as one line of text, whose cause ran up to the first colon."""
    if isinstance(stored, dict):
        return Finding(**stored)
    cause, _, message = stored.partition(": ")
    return Finding(cause, message, severity)


def causes_from_reason(reason: str, status: str = "flagged") -> list[str]:
    """The causes, in order of name, in the `reason` of a table or review of format 1."""
    lines = [reason] if status == "failed" else reason.split("; ")
    return sorted({finding_from(line).cause for line in lines if line and not ADVICE.match(line)})


def record_from(fields: dict[str, Any]) -> Record:
    """Format 1 called findings reasons, and noted the file that `run --masks` had measured."""
    stored = fields.pop("reasons" if "reasons" in fields else "findings")
    severity: Severity = "failure" if fields["status"] == "failed" else "doubt"
    fields["findings"] = [finding_from(each, severity) for each in stored]
    fields["origin"] = Origin(**fields["origin"])
    if fields.pop("masks_fingerprint", "") and fields["status"] in ("ok", "flagged"):
        fields["correction"] = GIVEN_TO_FORMAT_1
    return Record(**fields)
