"""From a study's bytes to pydicom datasets, quickly and within the size limit."""

import io
import zlib

import pydicom
from pydicom.dataset import FileMetaDataset
from pydicom.filereader import data_element_generator, read_dataset
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRLittleEndian

from cohort.storage.inputs import size_limits

PREAMBLE_BYTES, MAGIC = 128, b"DICM"
META_GROUP, STORAGE_CLASS, TRANSFER_SYNTAX = 2, 0x00020002, 0x00020010


def has_magic(data: bytes) -> bool:
    return data.startswith(MAGIC, PREAMBLE_BYTES)


def looks_like_dicom(name: str, start: bytes) -> bool:
    """By its magic number, its ending, or a first element of group 2 or 8 where the preamble is absent."""
    bare = start[:2] in (b"\2\0", b"\x08\0") and start[3:4] == b"\0"
    return has_magic(start) or bare or name.lower().endswith((".dcm", ".ima"))


class StudyFiles:
    """Half of `dcmread`'s time goes on the file meta group, so files of one kind share theirs."""

    def __init__(self) -> None:
        self.metas: dict[tuple[bytes | None, ...], FileMetaDataset] = {}
        self.inflated_bytes = 0

    def read(self, data: bytes) -> pydicom.Dataset:
        file = io.BytesIO(data)
        file.seek(PREAMBLE_BYTES + len(MAGIC) if has_magic(data) else 0)
        elements = data_element_generator(file, False, True, lambda tag, *_: tag >> 16 != META_GROUP)
        kind = {each.tag: each for each in elements if int(each.tag) in (STORAGE_CLASS, TRANSFER_SYNTAX)}
        if (key := tuple(element.value for element in kind.values())) not in self.metas:
            self.metas[key] = FileMetaDataset(kind)
        syntax = self.metas[key].get("TransferSyntaxUID")
        if syntax == DeflatedExplicitVRLittleEndian:
            file = io.BytesIO(self.inflate(file.read()))
        elif syntax != ExplicitVRLittleEndian:
            return pydicom.dcmread(io.BytesIO(data), force=True)
        dataset = read_dataset(file, is_implicit_VR=False, is_little_endian=True)
        dataset.file_meta = self.metas[key]
        return dataset

    def inflate(self, deflated: bytes) -> bytes:
        """pydicom would do it without a bound."""
        room_bytes = size_limits.MOST_BYTES - self.inflated_bytes
        data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(deflated, room_bytes + 1)
        self.inflated_bytes += len(data)
        size_limits.refuse_above(
            size_limits.MOST_BYTES, self.inflated_bytes, "bytes of deflated DICOM once inflated"
        )
        return data
