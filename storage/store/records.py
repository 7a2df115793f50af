"""What a run remembers of each visit. The tables are built from these records alone."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from cohort.kernels.values import VisitError
from cohort.storage.identity import as_text, visit_name
from cohort.storage.store.origin import Origin

Status = Literal["ok", "flagged", "failed", "ingested"]


@dataclass(frozen=True)
class Record:
    """reasons: each starts with its cause, up to the first colon.

    method: the ID of the models and settings used; empty while the visit is being replaced.
    stored: whether the visit's Zarr holds the scans of `origin`.
    retry: whether the failure may pass, so that the next run tries again.
    rows: for each table other than the indices, its columns as lists.
    """

    subject_id: str
    visit: int | None
    origin: Origin
    method: str
    status: Status = "failed"
    reasons: list[str] = field(default_factory=list)
    stored: bool = False
    retry: bool = False
    masks_fingerprint: str = ""
    indices: dict[str, Any] = field(default_factory=dict)
    rows: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    core_seconds: dict[str, float] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return visit_name(self.subject_id, self.visit)

    @property
    def has_values(self) -> bool:
        return self.status in ("ok", "flagged")

    @property
    def causes(self) -> set[str]:
        return {reason.partition(":")[0] for reason in self.reasons}

    def keeping_scans_of(self, earlier: "Record | None") -> "Record":
        """A failure that leaves stored scans as they are. A later run can measure those again."""
        return (
            replace(self, origin=earlier.origin, stored=True, retry=True)
            if earlier and earlier.stored
            else self
        )


def failure(error: Exception) -> dict[str, Any]:
    """A failed record's fields. Only a fault in the scan itself is sure to come again."""
    if isinstance(error, VisitError):
        reason = str(error)
    elif isinstance(error, OSError):
        reason = f"could not read: {error}"
    else:
        reason = f"unexpected {type(error).__name__}: {error}"
    return {"status": "failed", "reasons": [as_text(reason)], "retry": not isinstance(error, VisitError)}
