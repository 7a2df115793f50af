"""The files of a zip archive or a folder, as bytes. Nothing is extracted, so their names decide no path."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import BinaryIO

import deflate

from cohort.kernels.values import VisitError
from cohort.storage.files import is_remote
from cohort.storage.inputs import size_limits

LOCAL_HEADER = struct.Struct("<26xHH")  # Lengths of the name and the extra field: zip APPNOTE 4.3.7.
ENCRYPTED_FLAG = 1

Member = tuple[str, bytes | None]  # No bytes where the archive's copy is damaged.


def is_clutter(name: str) -> bool:
    """What operating systems and exporters leave beside the images."""
    return name.startswith(".") or name in ("__MACOSX", "DICOMDIR")


def inflate(archive: zipfile.ZipFile, file: BinaryIO, entry: zipfile.ZipInfo) -> bytes | None:
    """libdeflate is three times as fast as zipfile. Neither gives more than the size declared."""
    try:
        if entry.compress_type != zipfile.ZIP_DEFLATED or not entry.file_size:
            with archive.open(entry) as member:
                return member.read(entry.file_size)
        file.seek(entry.header_offset)
        file.seek(sum(LOCAL_HEADER.unpack(file.read(LOCAL_HEADER.size))), 1)
        data = deflate.deflate_decompress(file.read(entry.compress_size), entry.file_size)
    except (deflate.DeflateError, zipfile.BadZipFile, zlib.error, struct.error, EOFError):
        return None
    return bytes(data) if deflate.crc32(data) == entry.CRC else None


def archive_members(path: Path) -> Iterator[Member]:
    size_limits.refuse_above(size_limits.MOST_BYTES, path.stat().st_size, f"bytes in {path.name}")
    # Members are read in many small steps, each a round trip to an object store.
    with io.BytesIO(path.read_bytes()) if is_remote(path) else path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            entries, size = archive.infolist(), path.stat().st_size
            size_limits.refuse_above(size_limits.MOST_FILES, len(entries), f"files in {path.name}")
            inflated = sum(max(entry.file_size, entry.compress_size) for entry in entries)
            size_limits.refuse_above(size_limits.MOST_BYTES, inflated, f"bytes in {path.name} once inflated")
            for entry in entries:
                if not 0 <= entry.header_offset < size:
                    raise zipfile.BadZipFile("its index points outside it")
                if entry.flag_bits & ENCRYPTED_FLAG:
                    raise VisitError("unreadable archive", f"{path.name} needs a password")
                if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    # zipfile can't bound what the other methods inflate to.
                    raise VisitError(
                        "unreadable archive", f"{path.name} isn't deflated: zip it again, or unpack it"
                    )
                if not entry.filename.endswith("/") and not any(
                    is_clutter(part) for part in PurePath(entry.filename).parts if part != ".."
                ):
                    yield entry.filename, inflate(archive, file, entry)
        except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
            detail = f"{path.name} is damaged, cut short or not a zip ({error})"
            raise VisitError("unreadable archive", detail) from error


def folder_members(folder: Path, files: Sequence[Path]) -> Iterator[Member]:
    size_limits.refuse_above(size_limits.MOST_FILES, len(files), f"files in {folder.name}")
    size = sum(file.stat().st_size for file in files)
    size_limits.refuse_above(size_limits.MOST_BYTES, size, f"bytes in {folder.name}")
    for file in files:
        yield str(file.relative_to(folder)), file.read_bytes()
