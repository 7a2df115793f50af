"""Telling a second download of a scan from another scan."""

import zipfile
import zlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from cohort.storage.inputs.archives import is_content
from cohort.storage.inputs.members import files_at
from cohort.storage.inputs.sources import Found

A_COPY, CUT_SHORT = "a second copy of a visit", "a damaged download that was fetched again"
BLOCK_BYTES = 2**20


def crc_of(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        for block in iter(partial(file.read, BLOCK_BYTES), b""):
            crc = zlib.crc32(block, crc)
    return crc


def contents_of(path: Path, with_checksums: bool) -> frozenset[tuple[str, int, int]] | None:
    """Each file's name, size and checksum, from a zip's index where there is one. None if it can't be read."""
    try:
        if path.is_dir():
            files = files_at(path)
            return frozenset((f.name, f.stat().st_size, crc_of(f) if with_checksums else 0) for f in files)
        if not path.name.lower().endswith(".zip"):
            return frozenset([("", path.stat().st_size, crc_of(path))])
        with path.open("rb") as file:
            entries = [entry for entry in zipfile.ZipFile(file).infolist() if is_content(entry.filename)]
    except OSError, zipfile.BadZipFile, NotImplementedError, ValueError:
        return None
    return frozenset(
        (PurePosixPath(e.filename).name, e.file_size, e.CRC if with_checksums else 0) for e in entries
    )


def without_copies(paths: Sequence[Path], found: Found) -> list[Path]:
    """Of inputs whose names tell one visit. The first name wins: a file before a folder, then the shortest."""
    if len(paths) == 1:
        return list(paths)
    ordered = sorted(paths, key=lambda path: (path.is_dir(), len(path.name), path.name))
    # A whole cohort may lie unpacked beside its archives, and reading all of it here would take hours.
    is_unpacked = ordered[-1].is_dir() and not ordered[0].is_dir()
    contents = {path: contents_of(path, with_checksums=not is_unpacked) for path in ordered}
    if all(content is None for content in contents.values()):
        return ordered
    kept: dict[object, Path] = {}
    for path, content in contents.items():
        if content is None or kept.setdefault(content, path) != path:
            found.skipped.append((path, CUT_SHORT if content is None else A_COPY))
    return list(kept.values())


def are_copies(one: Path, other: Path) -> bool:
    content = contents_of(one, with_checksums=True)
    return content is not None and content == contents_of(other, with_checksums=True)
