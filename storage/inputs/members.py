"""A visit's files as bytes, whether they lie loose, in archives, or in archives within an archive."""

import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from cohort.kernels.values import VisitError
from cohort.storage.files import children, is_remote
from cohort.storage.inputs import size_limits
from cohort.storage.inputs.archives import UNREADABLE, Budget, Member, Picker, tar_members, zip_members
from cohort.storage.inputs.names import is_archive, is_clutter, is_nifti


def files_under(folder: Path, recurse: bool = True) -> Iterator[Path]:
    """Files that may be DICOM. Links to folders aren't followed inside a study."""
    for path, is_folder in children(folder):
        if is_clutter(path.name):
            continue
        if is_folder:
            yield from files_under(path) if recurse and (is_remote(path) or not path.is_symlink()) else ()
        elif not (is_archive(path.name) or is_nifti(path.name)) and (is_remote(path) or path.is_file()):
            yield path


def files_at(path: Path, recurse: bool = True) -> list[Path]:
    """A folder's files, or the file itself. An archive in a folder is read only where it is named."""
    return [path] if is_archive(path.name) or not path.is_dir() else list(files_under(path, recurse))


def opened(name: str, file: BinaryIO, budget: Budget, pick: Picker = list) -> Iterator[Member]:
    if name.lower().endswith(".zip"):
        return zip_members(name, file, budget, pick)
    return tar_members(name, file, budget)


def one_of_several(name: str, members: Iterable[Member]) -> Iterator[Member]:
    """One unreadable archive among a visit's is a damaged file, not the end of the visit."""
    try:
        yield from ((f"{name}/{member}", data) for member, data in members)
    except VisitError as error:
        if error.cause != UNREADABLE:
            raise
        yield name, error.detail


def archive_members(path: Path, budget: Budget | None = None, pick: Picker = list) -> Iterator[Member]:
    """Archives within it are opened too, but none within those."""
    budget = budget or Budget()
    size_limits.refuse_above(size_limits.MOST_BYTES, path.stat().st_size, f"bytes in {path.name}")
    # Members are read in many small steps, each a round trip to an object store.
    with io.BytesIO(path.read_bytes()) if is_remote(path) and pick is list else path.open("rb") as file:
        for name, data in opened(path.name, file, budget, pick):
            if is_archive(name) and isinstance(data, bytes):
                yield from one_of_several(name, opened(name, io.BytesIO(data), budget, pick))
            else:
                yield name, data


def members_of(files: Sequence[Path], folder: Path) -> Iterator[Member]:
    """Of loose files and archives, which messages name from `folder` on."""
    if len(files) == 1 and is_archive(files[0].name):
        yield from archive_members(files[0])
        return
    budget = Budget()
    budget.spend(len(files), 0, folder.name)
    budget.spend(0, sum(file.stat().st_size for file in files if not is_archive(file.name)), folder.name)
    for file in files:
        name = str(file).removeprefix(str(folder)).lstrip("/\\")
        if is_archive(file.name):
            yield from one_of_several(name, archive_members(file, budget))
        else:
            yield name, file.read_bytes()
