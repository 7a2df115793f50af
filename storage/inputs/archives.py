"""The files in a zip or tar archive, as bytes. Nothing is extracted, so their names decide no path."""

import lzma
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import deflate

from cohort.kernels.values import VisitError
from cohort.storage.inputs import size_limits
from cohort.storage.inputs.names import is_clutter

LOCAL_HEADER = struct.Struct("<26xHH")  # Lengths of the name and the extra field: zip APPNOTE 4.3.7.
ENCRYPTED_FLAG = 1
UNREADABLE = "unreadable archive"
MOST_TAR_HEADER_BYTES = 2**20

Member = tuple[str, bytes | str]  # A file's name and its bytes; or, in words, why it can't be read.
Picker = Callable[[Sequence[zipfile.ZipInfo]], Sequence[zipfile.ZipInfo]]


@dataclass
class Budget:
    """What one visit's files add up to, those in archives within archives too."""

    files: int = 0
    size_bytes: int = 0

    def spend(self, files: int, size_bytes: int, where: str) -> None:
        self.files += files
        self.size_bytes += size_bytes
        size_limits.refuse_above(size_limits.MOST_FILES, self.files, f"files in {where}")
        size_limits.refuse_above(size_limits.MOST_BYTES, self.size_bytes, f"bytes in {where} once inflated")


def is_content(name: str) -> bool:
    parts = name.replace("\\", "/").split("/")
    return bool(parts[-1]) and not any(is_clutter(part) for part in parts if part not in (".", ".."))


def inflate(archive: zipfile.ZipFile, file: BinaryIO, entry: zipfile.ZipInfo) -> bytes | str:
    """libdeflate is three times as fast as zipfile. Neither gives more than the size declared."""
    damaged = "its checksum is wrong"
    try:
        if entry.compress_type != zipfile.ZIP_DEFLATED or not entry.file_size:
            with archive.open(entry) as member:
                return member.read(entry.file_size)
        file.seek(entry.header_offset)
        file.seek(sum(LOCAL_HEADER.unpack(file.read(LOCAL_HEADER.size))), 1)
        data = deflate.deflate_decompress(file.read(entry.compress_size), entry.file_size)
    except deflate.DeflateError, zipfile.BadZipFile, zlib.error, struct.error, EOFError:
        return damaged
    return bytes(data) if deflate.crc32(data) == entry.CRC else damaged


def zip_members(name: str, file: BinaryIO, budget: Budget, pick: Picker = list) -> Iterator[Member]:
    """`pick` chooses which of the files to inflate."""
    try:
        archive, size = zipfile.ZipFile(file), file.seek(0, 2)
        entries = archive.infolist()
        budget.spend(len(entries), sum(max(entry.file_size, entry.compress_size) for entry in entries), name)
        for entry in pick([entry for entry in entries if is_content(entry.filename)]):
            if not 0 <= entry.header_offset < size:
                raise zipfile.BadZipFile("its index points outside it")
            if entry.flag_bits & ENCRYPTED_FLAG:
                raise VisitError(UNREADABLE, f"{name} needs a password")
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                # zipfile can't bound what the other methods inflate to.
                raise VisitError(UNREADABLE, f"{name} isn't deflated: zip it again, or unpack it")
            yield entry.filename, inflate(archive, file, entry)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise VisitError(UNREADABLE, f"{name} is damaged, cut short or not a zip ({error})") from error


def tar_members(name: str, file: BinaryIO, budget: Budget) -> Iterator[Member]:
    """A tar has no index, so each file is counted against the limits just before it is inflated."""
    try:
        with tarfile.open(fileobj=file, mode="r:*", tarinfo=BoundedTarInfo) as archive:
            for entry in archive:
                budget.spend(1, entry.size, name)
                if entry.isfile() and is_content(entry.name) and (member := archive.extractfile(entry)):
                    yield entry.name, member.read()
            check_end(archive)
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError, ValueError) as error:
        if isinstance(error, VisitError) or getattr(error, "errno", None):
            raise  # A limit; or the file system's fault, which may pass.
        why = str(error).splitlines()[0].rstrip(":")
        raise VisitError(UNREADABLE, f"{name} is damaged, cut short or not a tar ({why})") from error


class BoundedTarInfo(tarfile.TarInfo):
    """tarfile reads a long name or an extended header whole, before its entry is seen."""

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> BoundedTarInfo:
        entry = super().frombuf(buf, encoding, errors)
        if not entry.isfile() and entry.size > MOST_TAR_HEADER_BYTES:
            raise tarfile.ReadError("a header is too long")
        return entry


def check_end(archive: tarfile.TarFile) -> None:
    """tarfile takes a damaged or missing header for the end. A gzip's checksum is tested only at its own end."""
    stream = archive.fileobj
    assert stream is not None
    if stream.tell() != archive.offset + tarfile.BLOCKSIZE or any(stream.read(MOST_TAR_HEADER_BYTES)):
        raise tarfile.ReadError("it doesn't end as a tar does")
