"""What a run remembers of each visit. The tables are built from these records alone."""

import traceback
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from cohort.kernels.values import Finding, VisitError
from cohort.storage.identity import Identity, as_text, visit_name
from cohort.storage.store.origin import Origin

Status = Literal["ok", "flagged", "failed", "ingested"]
CORRECTION_OUTDATED = "correction out of date"


@dataclass(frozen=True)
class Record:
    """One visit's result.

    method: the ID of the models and settings used; empty while the visit is being replaced.
    stored: whether the visit's Zarr holds the scans of `origin`.
    retry: whether the failure may pass, so that the next run tries again.
    correction: the ID of the correction that the visit was measured with; empty if there was none.
    traceback: of an unexpected error, for a bug report.
    rows: for each table other than the indices, its columns as lists.
    """

    subject_id: str
    visit: int | None
    origin: Origin
    method: str
    status: Status = "failed"
    findings: list[Finding] = field(default_factory=list)
    stored: bool = False
    retry: bool = False
    correction: str = ""
    indices: dict[str, Any] = field(default_factory=dict)
    rows: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    core_seconds: dict[str, float] = field(default_factory=dict)
    traceback: str = ""

    @property
    def name(self) -> str:
        return visit_name(self.subject_id, self.visit)

    @property
    def identity(self) -> Identity:
        return Identity(self.subject_id, self.visit)

    @property
    def has_values(self) -> bool:
        return self.status in ("ok", "flagged")

    @property
    def is_corrected(self) -> bool:
        """Whether a correction went into the values."""
        return bool(self.correction) and self.has_values and CORRECTION_OUTDATED not in self.causes

    @property
    def faults(self) -> list[Finding]:
        """The findings that flag or fail the visit."""
        return [finding for finding in self.findings if finding.severity != "note"]

    @property
    def reasons(self) -> list[str]:
        return [as_text(str(finding)) for finding in self.faults]

    @property
    def causes(self) -> set[str]:
        return {finding.cause for finding in self.faults}

    def failed_with(self, error: Exception) -> Record:
        """Only a fault in the scan itself is sure to come again; any other is tried again by the next run."""
        if isinstance(error, VisitError):
            return replace(self, status="failed", findings=[error.finding()], retry=False)
        cause = "could not read" if isinstance(error, OSError) else f"unexpected {type(error).__name__}"
        trace = as_text("".join(traceback.format_exception(error)))
        findings = [Finding(cause, str(error), "failure")]
        return replace(self, status="failed", findings=findings, retry=True, traceback=trace)

    def keeping_scans_of(self, earlier: Record | None) -> Record:
        """A failure that leaves stored scans as they are. A later run can measure those again."""
        return (
            replace(self, origin=earlier.origin, stored=True, retry=True)
            if earlier and earlier.stored
            else self
        )
