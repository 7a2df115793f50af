"""The covariates that an output folder keeps."""

from collections.abc import Collection, Iterable
from dataclasses import asdict

from cohort.storage.covariates.headers import plain
from cohort.storage.covariates.id_lists import some
from cohort.storage.covariates.people import Covariates, WideFile, read_covariates
from cohort.storage.covariates.sheets import are_withdrawn, with_todays_identities
from cohort.storage.errors import UsageError
from cohort.storage.files import location
from cohort.storage.store.folder import Store
from cohort.storage.tables.parquet import about_table, read_frame, write_frame

SAVED = "covariates"


def save_covariates(store: Store, covariates: Covariates, without: Iterable[str] = ()) -> None:
    """People not scanned yet are kept, for later runs. The withdrawn never are."""
    is_gone = are_withdrawn(covariates.table, store.withdrawn().union(without))
    about = {"wide_file": asdict(covariates.wide_file)} if covariates.wide_file else {}
    write_frame(covariates.table[~is_gone], store.table_path(SAVED), about)


def saved_covariates(store: Store) -> Covariates | None:
    if not (path := store.table_path(SAVED)).exists():
        return None
    wide_file = about_table(path).get("wide_file")
    return Covariates(
        with_todays_identities(read_frame(path)), [], WideFile(**wide_file) if wide_file else None
    )


def widened(saved: Covariates, named: Collection[str]) -> Covariates:
    """With any of the named columns that were left unread, from the same file if it is unchanged."""
    if not (wide_file := saved.wide_file):
        return saved
    wanted = set(map(plain, named))
    if not (unread := [f"`{header}`" for header in wide_file.unread if plain(header) in wanted]):
        return saved
    path = location(wide_file.path)
    if not path.is_file() or WideFile.of(path, wide_file.unread) != wide_file:
        raise UsageError(
            f"{some(unread)} was left unread in {path}, which has since moved or changed: give --covariates again"
        )
    return read_covariates(path, [*saved.table.columns, *named])
