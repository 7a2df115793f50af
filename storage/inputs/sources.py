"""Where one visit's scans lie, and reading them."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from cohort.kernels.values import Scan, VisitError
from cohort.storage.files import children, is_remote
from cohort.storage.identity import as_text, visit_name
from cohort.storage.inputs import size_limits
from cohort.storage.inputs.members import archive_members, folder_members, is_clutter
from cohort.storage.store.origin import Origin

Layout = Literal["archive", "folder", "loose files", "nifti", "zarr"]
NO_SHORT_AXIS, NOT_INGESTED = "no short axis", "not ingested"
CONTESTED = "more than one input for the visit"
OTHER_VISITS = (".zip", ".nii", ".nii.gz")


def files_under(folder: Path, recurse: bool = True) -> Iterator[Path]:
    """Files that may be DICOM. Links to folders aren't followed inside a study."""
    for path, is_folder in children(folder):
        if is_clutter(path.name):
            continue
        if is_folder:
            yield from files_under(path) if recurse and (is_remote(path) or not path.is_symlink()) else ()
        elif not path.name.lower().endswith(OTHER_VISITS) and (is_remote(path) or path.is_file()):
            yield path


@dataclass(frozen=True)
class Source:
    """`fault` is set where the visit is known to be unreadable without opening it."""

    subject_id: str
    visit: int | None
    layout: Layout
    paths: tuple[Path, ...]
    long_axes: tuple[Path, ...] = ()
    fault: tuple[str, str] | None = None

    @property
    def name(self) -> str:
        return visit_name(self.subject_id, self.visit)

    @property
    def location(self) -> str:
        return as_text(str(self.paths[0]))

    def files(self) -> list[Path]:
        if self.layout == "zarr":
            return [self.paths[0].joinpath("image", "c", "0", "0", "0", "0")]
        if self.layout in ("folder", "loose files"):
            return list(files_under(self.paths[0], recurse=self.layout == "folder"))
        return [*self.paths, *self.long_axes]

    def origin(self) -> Origin:
        try:
            stats = {file: file.stat() for file in self.files()}
        except OSError:
            return Origin(self.location, 0, "")  # Reading will meet the same fault, and report it.

        def fingerprint(files: Sequence[Path]) -> str:
            listing = [(file.name, stats[file].st_size, stats[file].st_mtime) for file in files]
            return hashlib.sha256(repr((listing, self.fault)).encode()).hexdigest()[:16]

        short_axis = [file for file in stats if file not in self.long_axes]
        size = sum(stats[file].st_size for file in short_axis)
        views = fingerprint(self.long_axes) if self.long_axes else ""
        return Origin(self.location, size, fingerprint(short_axis), views)

    def read(self) -> Scan:
        # Imported here, so that listing a cohort doesn't wait for the decoders to load.
        from cohort.storage.dicom.scan import read_scan
        from cohort.storage.store import visit_zarr

        if self.fault:
            raise VisitError(*self.fault)
        if self.layout == "zarr":
            return visit_zarr.StoredVisit(self.paths[0]).scan()
        if self.layout == "nifti":
            from cohort.storage.inputs import nifti

            scan = nifti.read_scan(self.paths, self.long_axes)
        elif self.layout == "archive":
            twin = (member for path in self.long_axes for member in archive_members(path))
            scan = read_scan(archive_members(self.paths[0]), twin if self.long_axes else None)
        else:
            scan = read_scan(folder_members(self.paths[0], self.files()))
        return replace(scan, doubts=(*scan.doubts, *size_limits.check_stack(scan.short_axis)))
