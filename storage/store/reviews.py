"""Reviewers' decisions: a small file for each visit, which holds its whole history and outlives any run."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from cohort.storage.covariates.sheets import KEY
from cohort.storage.errors import UsageError
from cohort.storage.files import DRAFT, names_in, remove_file
from cohort.storage.identity import visit_name
from cohort.storage.store.contents import Contents, write_json
from cohort.storage.store.format_version import FORMAT_VERSION, check_format
from cohort.storage.store.lookup import possible_ids
from cohort.storage.store.migrations import causes_from_reason
from cohort.storage.store.open_visits import forget_open_visits, one_reviewer_at_a_time
from cohort.storage.store.records import Record
from cohort.storage.store.withdrawals import is_withdrawn
from cohort.storage.tables.amend import visit_names
from cohort.storage.tables.columns import CAUSE_SEPARATOR

Action = Literal["accepted", "rejected", "undone"]
VENTRICULAR = ("lv_edv_ml", "lv_esv_ml", "lv_mass_g", "rv_edv_ml", "rv_esv_ml")
REVIEWED = (*VENTRICULAR, "la_max_ml", "la_min_ml", "ra_max_ml", "ra_min_ml")
SAME_WITHIN = 0.01  # Another machine's arithmetic moves a volume by less; other contours, by more.


@dataclass(frozen=True)
class Entry:
    """A step in a visit's history, with the causes and values that the reviewer had on screen."""

    action: Action
    reviewer: str
    time: str
    causes: list[str] = field(default_factory=list)
    values: dict[str, float | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Review:
    """All that was ever decided of one visit, oldest first."""

    subject_id: str
    visit: int | None
    history: tuple[Entry, ...] = ()

    @property
    def name(self) -> str:
        return visit_name(self.subject_id, self.visit)

    @property
    def standing(self) -> Entry | None:
        """The latest decision that wasn't undone."""
        decided: list[Entry] = []
        for entry in self.history:
            decided = decided[:-1] if entry.action == "undone" else [*decided, entry]
        return decided[-1] if decided else None


@dataclass(frozen=True)
class Seen:
    """What a reviewer had on screen: a visit, the digest of its result, and how long its history was."""

    name: str
    result: str
    entries: int

    @classmethod
    def of(cls, record: Record, review: Review) -> Seen:
        return cls(record.name, result_digest(record), len(review.history))


class OutOfDateError(UsageError):
    """What the reviewer saw is no longer so."""


def result_digest(record: Record) -> str:
    result = [record.method, record.correction, record.status, record.reasons, record.indices]
    return hashlib.sha256(json.dumps(result, sort_keys=True).encode()).hexdigest()


def reviews_folder(store: Contents) -> Path:
    return store.root / "reviews"


def review_path(store: Contents, name: str) -> Path:
    return reviews_folder(store) / f"{name}.json"


def reviewed_names(store: Contents) -> list[str]:
    """Without the files that macOS leaves beside others on a shared disk."""
    return [name for name in names_in(reviews_folder(store), ".json") if not name.startswith("._")]


def history_of_format_1(stored: dict[str, Any]) -> tuple[Entry, ...]:
    """It kept the last decision alone, without the reviewer's name, and the causes within a line of text."""
    causes = causes_from_reason(stored["reason"]) if stored["reason"] else []
    values = {name: stored[name] for name in VENTRICULAR}
    return (Entry(stored["decision"], "", stored["decided"], causes, values),)


def read_review(path: Path) -> Review:
    try:
        stored = json.loads(path.read_bytes())
        check_format(stored["format_version"], path)
        if "history" in stored:
            history = tuple(Entry(**entry) for entry in stored["history"])
        else:
            history = history_of_format_1(stored)
        return Review(stored["subject_id"], stored["visit"], history)
    except json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError:
        raise UsageError(f"{path} is damaged: delete it, and review that visit again") from None


def review_of(store: Contents, record: Record) -> Review:
    try:
        return read_review(review_path(store, record.name))
    except FileNotFoundError:
        return Review(record.subject_id, record.visit)


def read_reviews(store: Contents) -> list[Review]:
    return [read_review(review_path(store, name)) for name in reviewed_names(store)]


def still_as_seen(store: Contents, seen: Seen) -> tuple[Record, Review]:
    """The visit's record and review, or an `OutOfDateError` that says what has happened since."""
    record = store.read_record(seen.name)
    if record is None or is_withdrawn(*record.identity, store.withdrawn()):
        raise OutOfDateError(f"{store.root} no longer holds {seen.name}")
    if result_digest(record) != seen.result:
        raise OutOfDateError(f"{seen.name} was measured again after it was shown")
    review = review_of(store, record)
    if len(review.history) != seen.entries:
        last = review.history[-1] if review.history else None
        how = f"{last.action} by {last.reviewer or 'another reviewer'}" if last else "deleted"
        subject = seen.name if last and last.action != "undone" else f"The decision on {seen.name}"
        raise OutOfDateError(f"{subject} was {how} after it was shown")
    return record, review


def decide(store: Contents, seen: Seen, action: Action, reviewer: str) -> Review:
    """Add to a visit's history, unless its result or its history is no longer what the reviewer saw."""
    with one_reviewer_at_a_time(store):
        record, review = still_as_seen(store, seen)
        if action == "undone" and not review.standing:
            raise UsageError(f"{seen.name} has no decision to undo")
        if action != "undone" and not record.has_values:
            raise UsageError(f"{seen.name} has no measurements to review")
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        values = {name: record.indices.get(name) for name in REVIEWED}
        entry = Entry(action, reviewer, now, sorted(record.causes), values)
        review = replace(review, history=(*review.history, entry))
        about = {"format_version": FORMAT_VERSION, "decision": review.standing and review.standing.action}
        write_json(review_path(store, seen.name), about | asdict(review))
    return review


def has_moved(entries: list[Entry], visits: pd.DataFrame) -> pd.Series:
    """Whether any value differs from the one in the visit's entry. Format 1 kept no atrial values."""
    moved = pd.Series(False, visits.index)
    for name in visits.columns.intersection(list(REVIEWED)):
        is_kept = np.array([name in entry.values for entry in entries], bool)
        then = np.array([entry.values.get(name) for entry in entries], float)
        moved |= is_kept & ~np.isclose(then, visits[name].astype(float), SAME_WITHIN, equal_nan=True)
    return moved


def has_new_cause(entries: list[Entry], visits: pd.DataFrame) -> pd.Series:
    listed = visits["causes"].astype("string").fillna("")
    is_new = [
        bool(causes) and not set(causes.split(CAUSE_SEPARATOR)) <= set(entry.causes)
        for entry, causes in zip(entries, listed, strict=True)
    ]
    return pd.Series(is_new, visits.index, bool)


def decisions(reviews: Iterable[Review], visits: pd.DataFrame) -> pd.DataFrame:
    """For each visit, the `decision` in force, its `reviewer`, and whether the result has `changed` since.

    An acceptance lapses when a value moves or a new doubt arises. A rejection stands until it is undone.
    """
    standing = {review.name: entry for review in reviews if (entry := review.standing)}
    names = names_of(visits)
    reviewed = visits[np.array([name in standing for name in names], bool)]
    entries = [standing[name] for name in names if name in standing]
    changed = has_moved(entries, reviewed) | has_new_cause(entries, reviewed)
    action = pd.Series([entry.action for entry in entries], reviewed.index, "string")
    reviewer = pd.Series([entry.reviewer for entry in entries], reviewed.index, "string")
    return pd.DataFrame(
        {
            "decision": action.mask(changed & (action == "accepted"), "").reindex(
                visits.index, fill_value=""
            ),
            "reviewer": reviewer.reindex(visits.index, fill_value=""),
            "changed": changed.reindex(visits.index, fill_value=False),
        }
    )


def names_of(visits: pd.DataFrame) -> list[str]:
    return list(
        visit_names(pa.table({column: visits[column].astype("string") for column in KEY})).to_pylist()
    )


def forget_reviews(store: Contents, withdrawn: set[str]) -> None:
    """Once they are listed as withdrawn. The lock waits for any decision on them that is being written."""
    with one_reviewer_at_a_time(store):
        for name in reviewed_names(store):
            if not withdrawn.isdisjoint(possible_ids(name)):
                review = read_review(path := review_path(store, name))
                if is_withdrawn(review.subject_id, review.visit, withdrawn):
                    remove_file(path)
        for draft in list(reviews_folder(store).glob(f"{DRAFT}*")):
            remove_file(draft)
        forget_open_visits(store)
