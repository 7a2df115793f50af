"""Which input a stored visit came from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Origin:
    """Which input a visit came from. A fingerprint changes with any file's name, size or time."""

    location: str
    size_bytes: int
    fingerprint: str
    long_axis_fingerprint: str = ""
