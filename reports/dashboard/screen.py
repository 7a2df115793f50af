"""All that is shown of one visit, read so that the pictures and the numbers are of the same result."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from cohort.kernels.values import Finding
from cohort.reports.dashboard.film import Film, load_film
from cohort.reports.dashboard.measurements import Measurement, long_axis_values, measurements, status_in_words
from cohort.reports.dashboard.views import NO_SCANS, DamagedScanError
from cohort.storage.errors import UsageError
from cohort.storage.store.corrections import read_history
from cohort.storage.store.folder import Store
from cohort.storage.store.live import rows_of
from cohort.storage.store.records import Record
from cohort.storage.store.reviews import Review, Seen, decisions, result_digest
from cohort.storage.store.withdrawals import is_withdrawn

LONGEST_HISTORY = 200


@dataclass(frozen=True)
class Event:
    """A line of history. `time` is in ISO 8601, for the browser to give in the reviewer's own zone."""

    time: str
    reviewer: str
    name: str
    what: str


@dataclass(frozen=True)
class Pictures:
    """A record's film, or the `problem` that kept it from being shown."""

    record: Record
    film: Film | None
    problem: str = ""


@dataclass(frozen=True)
class Screen:
    """What the browser is sent. It hands `seen` back with each decision or correction."""

    seen: Seen
    status: str
    findings: list[Finding]
    notes: str
    ventricles: list[Measurement]
    long_axis: dict[str, str]
    ed_frame: int | None
    es_frame: int | None
    volumes_ml: dict[str, list[float]]
    film: Film | None
    problem: str
    can_decide: bool
    history: list[Event]
    is_corrected: bool
    dropped_slices: list[int]
    may_impute: bool


def events_of(reviews: Iterable[Review]) -> list[Event]:
    """The latest first."""
    entries = ((entry, review) for review in reviews for entry in reversed(review.history))
    latest = heapq.nlargest(LONGEST_HISTORY, entries, key=lambda pair: pair[0].time)
    return [Event(entry.time, entry.reviewer, review.name, entry.action) for entry, review in latest]


def current_record(store: Store, name: str) -> Record:
    record = store.read_record(name) if "/" not in name else None
    if record is None or is_withdrawn(*record.identity, store.withdrawn()):
        raise UsageError(f"{store.root} holds no record of {name}")
    return record


def read_pictures(store: Store, record: Record, is_whole: bool = False) -> Pictures:
    being_measured = f"{record.name} is being measured again, or its run was stopped half-way"
    if not record.method:
        return Pictures(record, None, being_measured)
    if not record.has_values and not record.stored:
        return Pictures(record, None, NO_SCANS)
    try:
        pictures = Pictures(record, load_film(store, record, is_whole))
    except DamagedScanError as error:
        pictures = Pictures(record, None, str(error))
    # A run changes the record before it touches the scans, so an unchanged record vouches for them.
    is_unchanged = result_digest(current_record(store, record.name)) == result_digest(record)
    return pictures if is_unchanged else Pictures(record, None, being_measured)


def decision_in_words(record: Record, review: Review) -> str:
    if not (standing := review.standing):
        return ""
    words = f" · {standing.action}" + (f" by {standing.reviewer}" if standing.reviewer else "")
    has_changed = decisions([review], rows_of([record]))["changed"].any()
    return f"{words}, and changed since review" if has_changed else words


def volume_curves(curves: dict[str, list[Any]]) -> dict[str, list[float]]:
    return {side.upper(): curves[name] for side in ("lv", "rv") if (name := f"{side}_volume_ml") in curves}


def screen_of(store: Store, pictures: Pictures, review: Review) -> Screen:
    record, corrections = pictures.record, read_history(store, pictures.record.name)
    history = events_of([review]) + [
        Event(step.when, step.who, record.name, step.what) for step in corrections.steps
    ]
    in_force = corrections.in_force
    return Screen(
        seen=Seen.of(record, review),
        status=status_in_words(record) + decision_in_words(record, review),
        findings=record.findings,
        notes=record.indices.get("notes") or "",
        ventricles=measurements(record),
        long_axis=long_axis_values(record),
        ed_frame=record.indices.get("ed_frame"),
        es_frame=record.indices.get("es_frame"),
        volumes_ml=volume_curves(record.rows.get("curves", {})),
        film=pictures.film,
        problem=pictures.problem,
        can_decide=record.has_values and pictures.film is not None,
        history=sorted(history, key=lambda event: datetime.fromisoformat(event.time), reverse=True),
        is_corrected=in_force is not None,
        dropped_slices=list(in_force.dropped_slices) if in_force else [],
        may_impute=in_force.impute if in_force else True,
    )
