"""Telling DICOM from other files by their first bytes, without loading pydicom."""

PREAMBLE_BYTES, MAGIC = 128, b"DICM"
PREFIX_BYTES = PREAMBLE_BYTES + len(MAGIC)


def has_magic(data: bytes) -> bool:
    return data.startswith(MAGIC, PREAMBLE_BYTES)


def looks_like_dicom(name: str, start: bytes) -> bool:
    """By its magic number, its ending, or a first element of group 2 or 8 where the preamble is absent."""
    bare = start[:2] in (b"\2\0", b"\x08\0") and start[3:4] == b"\0"
    return has_magic(start) or bare or name.lower().endswith((".dcm", ".ima"))
