"""Looking at what a run wrote."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cohort.storage.errors import UsageError, check_choice
from cohort.storage.files import PathLike as PathLike
from cohort.storage.store.folder import Store
from cohort.storage.store.lookup import one_visit, visits_of
from cohort.storage.store.records import Record
from cohort.storage.tables.columns import TABLES

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

STATUSES = ("ok", "flagged", "failed")


@dataclass(frozen=True)
class Tally:
    """Visits by status, and by (status, cause). A flagged visit counts under each of its causes.

    corrected, with_traceback: the names of the visits that a reviewer corrected, or that met an unexpected error.
    """

    counts: Counter[str] = field(default_factory=Counter)
    causes: Counter[tuple[str, str]] = field(default_factory=Counter)
    corrected: list[str] = field(default_factory=list)
    with_traceback: list[str] = field(default_factory=list)

    def add(self, record: Record) -> Record:
        self.counts[record.status] += 1
        self.causes.update((record.status, cause) for cause in sorted(record.causes))
        if record.is_corrected:
            self.corrected.append(record.name)
        if record.traceback:
            self.with_traceback.append(record.name)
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
        if self.corrected:
            lines.append(f"{len(self.corrected):>7} of them corrected")
        return "\n".join(lines)


def tally(store: Store) -> Tally:
    found = Tally()
    for record in store.records(with_values=False):
        found.add(record)
    return found


def status(out: PathLike) -> Tally:
    """Count the visits finished so far, by status and cause. It works while a run is going.

    Args:
        out: The output folder of a run.
    """
    return tally(Store.open(out))


def tracebacks(out: PathLike, subject_id: str | None = None) -> dict[str, str]:
    """The tracebacks of unexpected errors, by the name of the visit, for a bug report.

    Args:
        out: The output folder of a run.
        subject_id: A participant or a visit's name. Without it, the first visit with each cause is given.
    """
    store = Store.open(out)
    if subject_id:
        records = visits_of(store, subject_id)
    else:
        first_with: dict[frozenset[str], Record] = {}
        for record in store.records():
            if record.traceback:
                first_with.setdefault(frozenset(record.causes), record)
        records = list(first_with.values())
    return {record.name: record.traceback for record in records if record.traceback}


def read_table(out: PathLike, table: str = "indices") -> "pd.DataFrame":
    """One of the tables that docs/columns.md lists.

    Args:
        out: The output folder of a run.
        table: Its name, such as `indices`, `curves` or `reference_ranges`.
    """
    from cohort.storage.tables.parquet import read_arrow
    from cohort.storage.tables.range_columns import RANGE_TABLES

    check_choice("table", table, (*TABLES, *RANGE_TABLES))
    path = Store.open(out).table_path(table)
    if not path.exists():
        raise UsageError(f"{out} has no table of {table} yet: tables are written when `cohort run` finishes")
    frame: pd.DataFrame = read_arrow(path).to_pandas()
    return frame


def open_visit(out: PathLike, subject_id: str, visit: int | None = None) -> "xr.Dataset":
    """A visit's images and masks. The large arrays are loaded as they are used. docs/storage.md lists them.

    Args:
        out: The output folder of a run.
        subject_id: The participant.
        visit: The visit's number, where the participant has more than one.
    """
    import xarray as xr

    from cohort.storage.store.visit_zarr import VIEW_DIMENSIONS, StoredVisit

    store = Store.open(out)
    path = store.zarr_path(name := one_visit(store, subject_id, visit).name)
    if not path.exists():
        raise UsageError(f"{out} holds no scans of {name}")
    dataset: xr.Dataset = xr.open_zarr(str(path))
    if "imputed" in dataset:
        image, mask = dataset["imputed"]
        dataset = dataset.drop_vars("imputed").assign(imputed_image=image, imputed_mask=mask.astype("uint8"))
        dataset = dataset.assign_coords(imputed_z_mm=("imputed_slice", dataset.attrs["imputed_z_mm"]))
    stored = StoredVisit(path)
    if (shares := stored.slice_shares()) is not None:
        dataset["slice_shares"] = ("slice", "frame", "label"), shares
    if stored.long_axis_masks():
        masks, kinds = stored.padded_long_axis_masks()
        dataset = dataset.assign(long_axis_mask=(VIEW_DIMENSIONS, masks)).assign_coords(kind=("view", kinds))
    return dataset
