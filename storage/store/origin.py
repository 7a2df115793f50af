"""Which input a stored visit came from."""

from dataclasses import dataclass

LONG_AXIS_ALONE = "long axis alone"  # In place of the short axis's fingerprint.


@dataclass(frozen=True)
class Origin:
    """Which input a visit came from. A fingerprint changes with any file's name, size or time."""

    location: str
    size_bytes: int
    fingerprint: str
    long_axis_fingerprint: str = ""

    @property
    def has_short_axis(self) -> bool:
        return self.fingerprint != LONG_AXIS_ALONE
