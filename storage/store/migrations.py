"""Reading what earlier formats stored."""

from typing import Any

from cohort.kernels.values import Finding, Severity


def finding_from(stored: dict[str, Any] | str, severity: Severity = "doubt") -> Finding:
    """Format 1 kept a finding as one line of text, whose cause ran up to the first colon."""
    if isinstance(stored, dict):
        return Finding(**stored)
    cause, _, message = stored.partition(": ")
    return Finding(cause, message, severity)


def record_findings(fields: dict[str, Any]) -> list[Finding]:
    """Take them out of a stored record's fields. Format 1 called them reasons."""
    stored = fields.pop("reasons" if "reasons" in fields else "findings")
    return [finding_from(each, "failure" if fields["status"] == "failed" else "doubt") for each in stored]
