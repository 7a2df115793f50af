"""What `cohort ranges` and `cohort report` are asked for, and the ranges that answer it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cohort.api.stored_ranges import covariates_for, publish, ranges_of, saved_options
from cohort.reports.statistics.ranges import Ranges, compute_ranges
from cohort.reports.statistics.selection import DECADES, Options
from cohort.storage.covariates.people import Covariates, read_covariates
from cohort.storage.covariates.saved import save_covariates
from cohort.storage.errors import UsageError
from cohort.storage.files import PathLike, location
from cohort.storage.store.folder import Store
from cohort.storage.tables.amend import check_tables
from cohort.storage.tables.index_tables import read_measured


@dataclass(frozen=True)
class Request:
    """An option that is None stays as it was saved, and an empty one is cleared."""

    covariates: PathLike | None = None
    by: str | Sequence[str] | None = None
    where: str | None = None
    age_bands: Sequence[int] | None = None
    reset: bool = False
    notes_kept_options: bool = True

    @property
    def covariate_file(self) -> Path | None:
        return location(self.covariates) if self.covariates else None

    def options(self, saved: Options) -> Options:
        saved = Options() if self.reset else saved
        by = [self.by] if isinstance(self.by, str) else self.by
        return Options(
            saved.by if by is None else tuple(filter(None, by)),
            saved.where if self.where is None else self.where.strip() or None,
            saved.age_bands if self.age_bands is None else tuple(self.age_bands) or DECADES,
        )

    def kept_from(self, saved: Options) -> str:
        """A sentence on the saved options that still apply; empty if none does."""
        options, kept = self.options(saved), []
        if self.where is None and options.where:
            kept.append(f'--where "{options.where}"')
        if self.by is None and options.by:
            kept.append(f"--by {','.join(options.by)}")
        if self.age_bands is None and options.age_bands != DECADES:
            kept.append(f"--age-bands {','.join(map(str, options.age_bands))}")
        return f"Kept from before: {' '.join(kept)}. --reset clears them" if kept else ""

    def of_store(self, store: Store) -> tuple[Ranges, Covariates | None]:
        saved = saved_options(store)
        options, kept = self.options(saved), self.kept_from(saved)
        try:
            covariates = covariates_for(store, self.covariate_file, options)
            found = ranges_of(store, covariates, options)
        except UsageError as error:
            raise UsageError(f"{error}. {kept}" if kept else str(error)) from None
        if kept and self.notes_kept_options:
            found.messages.append(kept)
        return found, covariates

    def read(self, source: Path) -> Ranges:
        """The ranges of an output folder or a table, with nothing written."""
        if source.is_dir():
            return self.of_store(Store.open(source))[0]
        options, file = self.options(Options()), self.covariate_file
        given = [read_covariates(file, options.columns)] if file else []
        return compute_ranges(read_measured(source, options.columns), given, options)

    def save(self, store: Store) -> Ranges:
        """The ranges of the locked store, which keeps them with their covariates and options."""
        check_tables(store)
        found, covariates = self.of_store(store)
        if covariates and (self.covariates or covariates.wide_file):
            save_covariates(store, covariates)
        publish(store, found)
        return found
