"""The indices of a store as they stand, while a run may be adding to them."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cohort.storage.covariates.sheets import KEY
from cohort.storage.store.folder import Store
from cohort.storage.store.records import Record
from cohort.storage.tables.columns import INDICES
from cohort.storage.tables.from_records import columns_of
from cohort.storage.tables.parquet import read_frame

STALE_AFTER_S = 60
ABSENT = -1.0  # Not 0, which some object stores give as every time.
RECORDS_A_STEP = 2000
TYPES = {"subject_id": "string", "visit": "Int32", "status": "string", "reason": "string"}
TYPES |= dict.fromkeys(("lv_edv_ml", "lv_esv_ml", "lv_ef_pct", "lv_mass_g", "quality_score"), "float64")
TYPES |= dict.fromkeys(("rv_edv_ml", "rv_esv_ml", "rv_ef_pct"), "float64")


@dataclass(frozen=True)
class Progress:
    """Of the latest run. `state` is running, finished or stopped."""

    state: str
    done: int
    total: int
    workers: int
    per_s: float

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
    return Progress(state, beat["done"], beat["total"], beat["workers"], per_s)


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
    names = visits[KEY[0]] + ("_" + visits[KEY[1]].astype("string")).fillna("")
    return visits.set_axis(pd.Index(names.astype(object)))


class LiveIndices:
    """The table, overlaid with records that are newer. Each record is read once, and a step's worth at a time."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.load_table()

    def load_table(self) -> None:
        path = self.store.table_path(INDICES.name)
        self.table_time = modified(path)
        self.visits = named(read_frame(path, list(TYPES))) if self.table_time != ABSENT else rows_of([])
        self.read_at = dict.fromkeys(self.visits.index, self.table_time)
        self.waiting: list[tuple[str, float]] = []
        self.listed_at: tuple[float, float] | None = None

    def list_records(self) -> None:
        """Only when something may have changed: 40,000 files on a shared disk are slow to list."""
        folder = self.store.root / "records"
        now = (modified(folder), modified(self.store.root / "progress.json"))
        if now != self.listed_at:
            times = ((path.stem, modified(path)) for path in folder.glob("[!.]*.json"))
            self.waiting = [(name, at) for name, at in times if at > self.read_at.get(name, ABSENT)]
            self.listed_at = now

    def step(self) -> bool:
        """Catch up a little. Returns whether `visits` changed."""
        if is_new := modified(self.store.table_path(INDICES.name)) != self.table_time:
            self.load_table()
        if not self.waiting:
            self.list_records()
        batch, self.waiting = dict(self.waiting[:RECORDS_A_STEP]), self.waiting[RECORDS_A_STEP:]
        if batch:
            self.read_at |= batch
            # A record with no method stands in for a visit that is being measured again.
            rows = rows_of([r for r in map(self.store.read_record, batch) if r and r.method])
            self.visits = pd.concat([self.visits.drop(list(batch), errors="ignore"), rows])
        return is_new or bool(batch)
