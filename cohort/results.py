"""Looking at what a run wrote."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cohort.method import check_choice
from cohort.storage.columns import TABLES
from cohort.storage.errors import UsageError
from cohort.storage.sources import visit_name
from cohort.storage.store import Store

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

PathLike = str | os.PathLike[str]
STATUSES = ("ok", "flagged", "failed")


@dataclass(frozen=True)
class Tally:
    """Visits by status, and by (status, cause). A flagged visit counts under each of its causes."""

    counts: Counter[str]
    causes: Counter[tuple[str, str]]

    @property
    def with_values(self) -> int:
        return self.counts["ok"] + self.counts["flagged"]

    def __str__(self) -> str:
        lines = [f"{self.counts.total():>7} visits"]
        for status in STATUSES:
            lines.append(f"{self.counts[status]:>7} {status}")
            lines += [
                f"{count:>11} {cause}" for (of, cause), count in self.causes.most_common() if of == status
            ]
        return "\n".join(lines)


def tally(store: Store) -> Tally:
    found = Tally(Counter(), Counter())
    for record in store.records():
        found.counts[record.status] += 1
        found.causes.update((record.status, cause) for cause in sorted(record.causes))
    return found


def status(out: PathLike) -> Tally:
    """Count the visits finished so far. It works while a run is going."""
    return tally(Store.open(Path(out)))


def read_table(out: PathLike, table: str = "indices") -> "pd.DataFrame":
    """One of the tables that docs/columns.md lists."""
    import pandas as pd

    check_choice("table", table, tuple(TABLES))
    path = Store.open(Path(out)).table_path(table)
    if not path.exists():
        raise UsageError(f"{out} has no tables yet: they are written when `cohort run` finishes")
    return pd.read_parquet(path)


def open_visit(out: PathLike, subject_id: str, visit: int | None = None) -> "xr.Dataset":
    """A visit's images and masks, loaded as they are used."""
    import xarray as xr

    path = Store.open(Path(out)).zarr_path(name := visit_name(subject_id, visit))
    if Path(name).name != name or not path.exists():
        raise UsageError(f"{out} holds no scans of {name}")
    dataset: xr.Dataset = xr.open_zarr(path)
    return dataset
