"""The indices and reviews of a store as they stand, while a run and other reviewers may be adding to them."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cohort.storage.files import is_remote
from cohort.storage.store.folder import Store
from cohort.storage.store.records import Record
from cohort.storage.store.reviews import (
    REVIEWED,
    Review,
    names_of,
    read_review,
    review_path,
    reviewed_names,
    reviews_folder,
)
from cohort.storage.store.withdrawals import is_withdrawn
from cohort.storage.tables.columns import INDICES
from cohort.storage.tables.from_records import columns_of
from cohort.storage.tables.parquet import read_frame

STALE_AFTER_S = 60
ABSENT = -1.0  # Not 0, which some object stores give as every time.
RECORDS_A_STEP = 2000
SETTLED_AFTER_S = 2
NUMBERS = {*REVIEWED, "lv_ef_pct", "rv_ef_pct", "quality_score"}
TYPES = {"subject_id": "string", "visit": "Int32", "status": "string", "reason": "string", "causes": "string"}
TYPES |= {column.name: "float64" for column in INDICES.columns if column.name in NUMBERS}


@dataclass(frozen=True)
class Progress:
    """Of the latest run. `state` is running, finished or stopped; `started` is in seconds since 1970."""

    state: str
    done: int
    total: int
    workers: int
    per_s: float
    started: float

    @property
    def left_s(self) -> float | None:
        return (self.total - self.done) / self.per_s if self.state == "running" and self.per_s else None


def read_progress(store: Store) -> Progress | None:
    try:
        beat = json.loads((store.root / "progress.json").read_bytes())
    except FileNotFoundError:
        return None
    is_stale = time.time() - beat["updated"] > STALE_AFTER_S
    state = "finished" if beat["finished"] else "stopped" if is_stale else "running"
    per_s = beat["done"] / max(beat["updated"] - beat["started"], 1)
    return Progress(state, beat["done"], beat["total"], beat["workers"], per_s, beat["started"])


def modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return ABSENT


def rows_of(records: list[Record]) -> pd.DataFrame:
    rows = [{name: values[0] for name, values in columns_of(record, INDICES).items()} for record in records]
    return named(pd.DataFrame(rows, columns=list(TYPES)))


def named(visits: pd.DataFrame) -> pd.DataFrame:
    """Indexed by the name of each visit's files."""
    visits = visits.astype(TYPES)
    return visits.set_axis(pd.Index(names_of(visits), dtype="object"))


class LiveIndices:
    """The table, overlaid with records that are newer. Each record is read once, and a step's worth at a time."""

    def __init__(self, store: Store) -> None:
        self.store, self.changes = store, 0
        self.load_table()

    def load_table(self) -> None:
        path = self.store.table_path(INDICES.name)
        table_time, withdrawn = modified(path), self.store.withdrawn()
        visits = named(read_frame(path, list(TYPES))) if table_time != ABSENT else rows_of([])
        self.visits = visits[~visits["subject_id"].isin(withdrawn) & ~visits.index.isin(withdrawn)]
        self.table_time, self.withdrawn = table_time, withdrawn
        # A correction or a withdrawal renews the table without taking in the records of a run that stopped.
        progress = read_progress(self.store)
        complete_at = table_time
        if progress and progress.state == "stopped":
            complete_at = min(table_time, progress.started)
        self.read_at = dict.fromkeys(self.visits.index, complete_at)
        self.waiting: list[tuple[str, float]] = []
        self.listed_at: tuple[float, float] | None = None

    def list_records(self) -> None:
        """Only when something may have changed: 40,000 files on a shared disk are slow to list."""
        folder = self.store.root / "records"
        now = (modified(folder), modified(self.store.root / "progress.json"))
        if now != self.listed_at:
            times = ((name, modified(self.store.record_path(name))) for name in self.store.names())
            self.waiting = [(name, at) for name, at in times if at > self.read_at.get(name, ABSENT)]
            self.listed_at = now

    def step(self) -> bool:
        """Catch up a little. Returns whether `visits` changed, which `changes` counts."""
        has_new_table = modified(self.store.table_path(INDICES.name)) != self.table_time
        if is_new := has_new_table or self.store.withdrawn() != self.withdrawn:
            self.load_table()
        if not self.waiting:
            self.list_records()
        if batch := dict(self.waiting[:RECORDS_A_STEP]):
            records = filter(None, map(self.store.read_record, batch))
            rows = rows_of(
                [record for record in records if not is_withdrawn(*record.identity, self.withdrawn)]
            )
            self.visits = pd.concat([self.visits.drop(list(batch), errors="ignore"), rows])
            self.read_at |= batch
            self.waiting = self.waiting[RECORDS_A_STEP:]
        has_changed = is_new or bool(batch)
        self.changes += has_changed
        return has_changed


class LiveReviews:
    """Everyone's reviews. A file is read again only when it has changed, and `changes` counts those times."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.by_name: dict[str, Review] = {}
        self.read_at: dict[str, float] = {}
        self.listed_at: float | None = None
        self.changes = 0
        self.step()

    def of(self, names: Iterable[str]) -> list[Review]:
        return list(filter(None, map(self.by_name.get, names)))

    def reread(self, name: str) -> bool:
        """Returns whether the visit's review was other than we knew."""
        try:
            review = read_review(review_path(self.store, name))
            is_other, self.by_name[name] = self.by_name.get(name) != review, review
        except FileNotFoundError:
            is_other = self.by_name.pop(name, None) is not None
        self.changes += is_other
        return is_other

    def step(self) -> None:
        folder = reviews_folder(self.store)
        folder_time = modified(folder)
        if folder_time == self.listed_at and not is_remote(folder):  # An object store's folders have no time.
            return
        times = {name: modified(review_path(self.store, name)) for name in reviewed_names(self.store)}
        for name in times.keys() | set(self.by_name):
            if times.get(name, ABSENT) != self.read_at.get(name):
                self.reread(name)
        self.read_at = times
        # A disk may give one time to two changes that come close together.
        self.listed_at = folder_time if abs(time.time() - folder_time) > SETTLED_AFTER_S else None
