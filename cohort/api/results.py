"""Looking at what a run wrote."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from cohort.storage.errors import UsageError, check_choice
from cohort.storage.files import PathLike as PathLike
from cohort.storage.identity import visit_name
from cohort.storage.store.folder import Store
from cohort.storage.store.records import Record
from cohort.storage.tables.columns import TABLES

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

STATUSES = ("ok", "flagged", "failed")


@dataclass(frozen=True)
class Tally:
    """Visits by status, and by (status, cause). A flagged visit counts under each of its causes."""

    counts: Counter[str] = field(default_factory=Counter)
    causes: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add(self, record: Record) -> Record:
        self.counts[record.status] += 1
        self.causes.update((record.status, cause) for cause in sorted(record.causes))
        return record

    @property
    def with_values(self) -> int:
        return self.counts["ok"] + self.counts["flagged"]

    def __str__(self) -> str:
        lines = [f"{self.counts.total():>7} visits"]
        for status in dict.fromkeys([*STATUSES, *self.counts]):
            lines.append(f"{self.counts[status]:>7} {status}")
            lines += [
                f"{count:>11} {cause}" for (of, cause), count in self.causes.most_common() if of == status
            ]
        return "\n".join(lines)


def tally(store: Store) -> Tally:
    found = Tally()
    for record in store.records():
        found.add(record)
    return found


def status(out: PathLike) -> Tally:
    """Count the visits finished so far. It works while a run is going."""
    return tally(Store.open(out))


def read_table(out: PathLike, table: str = "indices") -> "pd.DataFrame":
    """One of the tables that docs/columns.md lists."""
    import pandas as pd

    from cohort.storage.tables.range_columns import RANGE_TABLES

    check_choice("table", table, (*TABLES, *RANGE_TABLES))
    path = Store.open(out).table_path(table)
    if not path.exists():
        raise UsageError(f"{out} has no table of {table} yet: tables are written when `cohort run` finishes")
    with path.open("rb") as file:
        return pd.read_parquet(file)


def open_visit(out: PathLike, subject_id: str, visit: int | None = None) -> "xr.Dataset":
    """A visit's images and masks, loaded as they are used."""
    import xarray as xr

    path = Store.open(out).zarr_path(name := visit_name(subject_id, visit))
    if Path(name).name != name or not path.exists():
        raise UsageError(f"{out} holds no scans of {name}")
    dataset: xr.Dataset = xr.open_zarr(str(path))
    if "imputed" in dataset:
        image, mask = dataset["imputed"]
        dataset = dataset.drop_vars("imputed").assign(imputed_image=image, imputed_mask=mask.astype("uint8"))
        dataset = dataset.assign_coords(imputed_z_mm=("imputed_slice", dataset.attrs["imputed_z_mm"]))
    return dataset
