"""From the bytes of a study's files to their data elements, quickly and within the size limit."""

import io
import struct
import zlib
from contextlib import suppress
from dataclasses import dataclass

from pydicom.charset import default_encoding
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.filereader import data_element_generator, read_sequence_item
from pydicom.tag import Tag
from pydicom.uid import (
    UID,
    DeflatedExplicitVRLittleEndian,
    ExplicitVRBigEndian,
    ImplicitVRLittleEndian,
    UncompressedTransferSyntaxes,
)

from cohort.storage.dicom.magic import PREFIX_BYTES, has_magic
from cohort.storage.inputs import size_limits

META_GROUP, TRANSFER_SYNTAX, PIXEL_DATA = b"\2\0", 0x00020010, 0x7FE00010
TAG_BYTES, LONG_HEADER_BYTES = 4, 12
ITEM_HEADER, ITEM_TAG = struct.Struct("<4sI"), b"\xfe\xff\x00\xe0"
UNDEFINED_LENGTH = b"\xff" * 4
UNCOMPRESSED = frozenset(UncompressedTransferSyntaxes)
CUT_PIXELS = "it ends in the middle of its pixels"

type Element = RawDataElement | DataElement
Elements = dict[int, Element]


@dataclass(frozen=True)
class DicomFile:
    """`pixel_data` is None if the file has none, or ends before it."""

    elements: Elements
    syntax: UID
    pixel_data: bytes | None

    @property
    def is_compressed(self) -> bool:
        return self.syntax not in UNCOMPRESSED


class ElementReader:
    """Reads files of one encoding, and parses only once what they share.

    Neighbouring elements that come again byte for byte are remembered as one run, which later files skip.
    """

    def __init__(self, is_implicit: bool = False, is_little_endian: bool = True) -> None:
        self.encoding = is_implicit, is_little_endian
        # Both are keyed by the bytes of the first tag.
        self.runs: dict[bytes, tuple[bytes, Elements]] = {}
        self.last_seen: dict[bytes, bytes] = {}

    def read(self, data: bytes, position: int, elements: Elements, group: bytes = b"") -> int:
        """Add the elements of `group`, or all up to the pixels, from `position` on. Returns where they end."""
        file = io.BytesIO(data)
        parser = data_element_generator(file, *self.encoding)
        repeated: Elements = {}
        run_start = position
        while (tag := data[position : position + TAG_BYTES]) and tag.startswith(group):
            run = self.runs.get(tag)
            if run and data.startswith(run[0], position):
                elements.update(run[1])
                end = position + len(run[0])
            else:
                file.seek(position)
                try:
                    element = next(parser, None)
                except EOFError, OSError, struct.error:
                    if not (unclosed := unclosed_element(data, position, self.encoding[0])):
                        raise
                    element, parser = unclosed[0], data_element_generator(file, *self.encoding)
                    file.seek(unclosed[1])
                if element is None:
                    break
                elements[int(element.tag)] = element
                if int(element.tag) == PIXEL_DATA:
                    break
                end = file.tell()
                if self.comes_again(tag, data[position:end]) and end < len(data):
                    repeated[int(element.tag)] = element
                    position = end
                    continue
            if repeated:
                self.remember(data[run_start:position], repeated)
                repeated = {}
            run_start = position = end
        if repeated:
            self.remember(data[run_start:position], repeated)
        return position

    def comes_again(self, tag: bytes, encoded: bytes) -> bool:
        earlier, self.last_seen[tag] = self.last_seen.get(tag), encoded
        return encoded == earlier

    def remember(self, encoded: bytes, elements: Elements) -> None:
        self.runs[encoded[:TAG_BYTES]] = encoded, elements


def unclosed_element(data: bytes, position: int, is_implicit: bool) -> tuple[Element, int] | None:
    """A sequence or compressed pixels without the closing delimiter (PS3.5 7.5.2, A.4), and where it ends.

    None if something else is wrong with the element at `position`.
    """
    start = end = position + (ITEM_HEADER.size if is_implicit else LONG_HEADER_BYTES)
    if not data.startswith(UNDEFINED_LENGTH, start - len(UNDEFINED_LENGTH)):
        return None
    tag = Tag(*struct.unpack_from("<HH", data, position))
    if tag == PIXEL_DATA:
        while data.startswith(ITEM_TAG, end) and end + ITEM_HEADER.size <= len(data):
            end += ITEM_HEADER.size + ITEM_HEADER.unpack_from(data, end)[1]
        if end > len(data) or end - start <= ITEM_HEADER.size:
            raise ValueError(CUT_PIXELS)
        return DataElement(tag, "OB", data[start:end]), end
    (file := io.BytesIO(data)).seek(start)
    items = []
    while data.startswith(ITEM_TAG, file.tell()):
        items.append(read_sequence_item(file, is_implicit, True, default_encoding))
    return DataElement(tag, "SQ", items), file.tell()


class StudyFiles:
    """Reads the files of one study."""

    def __init__(self) -> None:
        self.meta_reader = ElementReader()
        self.readers: dict[tuple[bool, bool], ElementReader] = {}
        self.syntaxes: dict[bytes, UID] = {}
        self.inflated_bytes = 0

    def read_start(self, data: bytes) -> Elements:
        """As many elements as a file's first bytes hold."""
        elements: Elements = {}
        self.inflated_bytes = 0
        with suppress(Exception):  # pydicom raises a dozen kinds where the bytes end.
            self.read_into(elements, data)
        return elements

    def read(self, data: bytes) -> DicomFile:
        return self.read_into({}, data)

    def read_into(self, elements: Elements, data: bytes) -> DicomFile:
        position = self.meta_reader.read(data, PREFIX_BYTES if has_magic(data) else 0, elements, META_GROUP)
        syntax = self.syntax_in(elements)
        if syntax == DeflatedExplicitVRLittleEndian:
            data, position = self.inflate(data[position:]), 0
        # Files often name the wrong one of the two, so the first element decides whether VRs are explicit.
        first_vr = data[position + TAG_BYTES : position + TAG_BYTES + 2]
        encoding = not (first_vr.isalpha() and first_vr.isupper()), syntax != ExplicitVRBigEndian
        if encoding not in self.readers:
            self.readers[encoding] = ElementReader(*encoding)
        self.readers[encoding].read(data, position, elements)
        pixels = elements.pop(PIXEL_DATA, None)
        return DicomFile(elements, syntax, None if pixels is None else pixels.value or b"")

    def syntax_in(self, meta: Elements) -> UID:
        text = meta[TRANSFER_SYNTAX].value if TRANSFER_SYNTAX in meta else None
        if not text:
            return ImplicitVRLittleEndian
        if text not in self.syntaxes:
            self.syntaxes[text] = UID(text.strip(b"\0 ").decode("latin-1"))
        return self.syntaxes[text]

    def inflate(self, deflated: bytes) -> bytes:
        """pydicom would do it without a bound."""
        room_bytes = size_limits.MOST_BYTES - self.inflated_bytes
        data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(deflated, room_bytes + 1)
        self.inflated_bytes += len(data)
        size_limits.refuse_above(
            size_limits.MOST_BYTES, self.inflated_bytes, "bytes of deflated DICOM once inflated"
        )
        return data
