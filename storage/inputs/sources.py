"""Where one visit's scans lie, and reading them."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from cohort.kernels.values import Scan, VisitError
from cohort.storage.files import is_remote
from cohort.storage.identity import Identity, as_text, visit_name
from cohort.storage.inputs import size_limits
from cohort.storage.inputs.members import files_at, members_of
from cohort.storage.inputs.sidecars import sidecar_path
from cohort.storage.store.origin import LONG_AXIS_ALONE, Origin

Layout = Literal["archive", "folder", "loose files", "nifti", "zarr"]
Skipped = tuple[Path, str]  # What was passed over, and why.

NO_SHORT_AXIS, NOT_INGESTED = "no short axis", "not ingested"
CONTESTED = "more than one input for the visit"


@dataclass(frozen=True)
class Source:
    """One visit's inputs.

    paths: of the short axis; none where there are long-axis views alone. A "folder" counts with its subfolders.
        "loose files" are any mix of files, archives and folders without their subfolders.
    fault: set where the visit is known to be unreadable without opening it.
    is_numbered_by_date: the visit's number is its place among the person's studies, and is in no name.
    """

    subject_id: str
    visit: int | None
    layout: Layout
    paths: tuple[Path, ...]
    long_axes: tuple[Path, ...] = ()
    fault: tuple[str, str] | None = None
    is_numbered_by_date: bool = False

    @property
    def name(self) -> str:
        return visit_name(self.subject_id, self.visit)

    @property
    def identity(self) -> Identity:
        return Identity(self.subject_id, self.visit)

    @property
    def first_path(self) -> Path:
        return (self.paths or self.long_axes)[0]

    @property
    def location(self) -> str:
        return as_text(str(self.first_path))

    @property
    def is_dicom(self) -> bool:
        return self.layout not in ("nifti", "zarr")

    def files_of(self, paths: Sequence[Path]) -> list[Path]:
        if self.layout == "nifti":
            return [*paths, *filter(lambda path: path.is_file(), map(sidecar_path, paths))]
        return [file for path in paths for file in files_at(path, recurse=self.layout != "loose files")]

    def files(self) -> list[Path]:
        """Those of the short axis."""
        if self.layout == "zarr":
            array = "image" if (self.paths[0] / "image").exists() else "long_axis"
            return [self.paths[0].joinpath(array, "c", "0", "0", "0", "0")]
        return list(self.paths) if self.layout == "archive" else self.files_of(self.paths)

    def origin(self) -> Origin:
        try:
            short_axis = list(map(listing_entry, self.files()))
            views = list(map(listing_entry, self.files_of(self.long_axes))) if self.long_axes else []
        except OSError:
            return Origin(self.location, 0, "")  # Reading will meet the same fault, and report it.

        def fingerprint(listing: Sequence[tuple[str, int, float]]) -> str:
            return hashlib.sha256(repr((listing, self.fault)).encode()).hexdigest()[:16]

        return Origin(
            self.location,
            sum(size for _, size, _ in short_axis),
            fingerprint(short_axis) if self.paths else LONG_AXIS_ALONE,
            fingerprint(views) if views else "",
        )

    def read(self) -> Scan:
        # Imported late, so that listing a cohort doesn't wait for the decoders to load.
        if self.fault:
            raise VisitError(*self.fault)
        if self.layout == "zarr":
            from cohort.storage.store import visit_zarr

            return visit_zarr.StoredVisit(self.paths[0]).scan()
        if self.layout == "nifti":
            from cohort.storage.inputs import nifti

            scan = nifti.read_scan(self.paths, self.long_axes)
        else:
            scan = self.read_dicom()
        if scan.short_axis is None:
            return scan
        return replace(scan, doubts=(*scan.doubts, *size_limits.check_stack(scan.short_axis)))

    def read_dicom(self) -> Scan:
        from cohort.storage.dicom.scan import read_long_axes, read_scan

        twin = members_of(self.files_of(self.long_axes), self.long_axes[0].parent) if self.long_axes else None
        if twin and not self.paths:
            return read_long_axes(twin)
        is_one_folder = len(self.paths) == 1 and self.layout != "archive"
        return read_scan(
            members_of(self.files(), self.paths[0] if is_one_folder else self.paths[0].parent), twin
        )


@dataclass
class Found:
    """One source for each visit, and what was passed over."""

    sources: list[Source] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def listing_entry(file: Path) -> tuple[str, int, float]:
    """MinIO tells a time to the millisecond in a listing, but to the second when asked about one object."""
    about = file.stat()
    return file.name, about.st_size, float(math.floor(about.st_mtime)) if is_remote(file) else about.st_mtime
