"""`cohort export --plink`."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from cohort.reports.statistics.selection import Options, is_later, select
from cohort.reports.statistics.sites import sites_of
from cohort.storage.covariates.saved import saved_covariates
from cohort.storage.covariates.sheets import names_of
from cohort.storage.errors import UsageError
from cohort.storage.export.plink import covariates_of, inverse_normal_ranks, write_plink
from cohort.storage.store.folder import Store
from cohort.storage.tables.index_tables import is_sound, measured_in_store


def export_plink(
    store: Store, path: Path, inverse_normal: bool = False, visit_names: Collection[str] | None = None
) -> int:
    """Write each person's earliest sound visit, and return how many that is. OUT is only read.

    Only the visits of `visit_names` are looked at, if it is given.
    Someone without a sound visit has NA throughout. A saved `--where` doesn't apply: it is for the ranges.
    """
    if path.is_dir():
        raise UsageError(f"{path} is a folder, and --plink needs the name of a file, such as heart.tsv")
    saved = saved_covariates(store)
    selection = select(measured_in_store(store), [saved] if saved else [], Options())
    visits, ids = selection.visits, selection.visits["subject_id"]
    is_asked = ids.notna() if visit_names is None else names_of(visits).isin(visit_names)
    is_eligible = is_asked & is_sound(visits)
    is_used = is_eligible & ~is_later(visits, is_eligible)
    values = selection.values[is_used].dropna(axis=1, how="all")
    if values.empty:
        raise UsageError(f"{store.root} has no sound visit to export for PLINK")
    people = selection.people[is_used]
    covariates = covariates_of(people, sites_of(visits[is_used], people)[["centre", "scanner"]])

    def for_everyone(table: pd.DataFrame) -> pd.DataFrame:
        return table.set_axis(ids[is_used]).reindex(ids[is_asked].unique())

    phenotypes = inverse_normal_ranks(values) if inverse_normal else values
    write_plink(for_everyone(phenotypes), for_everyone(covariates), path)
    return len(values)
