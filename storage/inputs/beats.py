"""The length of the heartbeat, as headers and trigger times tell it."""

import re

import numpy as np

from cohort.kernels.values import Array
from cohort.storage.inputs.keywords import Keywords
from cohort.storage.inputs.size_limits import BEAT_RANGE_MS

MS_PER_MINUTE = 60_000
SIEMENS_COMMENT = re.compile(r"\bRR[ _](\d{1,4})[ _]\+/-")


def stated_beat_ms(header: Keywords) -> float | None:
    """The first R-R interval in the header that a heart can have."""
    comment, rate_bpm = SIEMENS_COMMENT.search(header.text("ImageComments")), header.number("HeartRate")
    candidates = (
        header.number("NominalInterval"),
        float(comment[1]) if comment else 0.0,
        MS_PER_MINUTE / rate_bpm if rate_bpm else 0.0,
        header.number("CardiacRRIntervalSpecified"),
    )
    return next((each for each in candidates if BEAT_RANGE_MS[0] <= each <= BEAT_RANGE_MS[1]), None)


def is_prospective(header: Keywords) -> bool:
    """Whether the frames stop short of the next beat, so that their times don't tell its length."""
    if technique := header.text("CardiacSynchronizationTechnique"):
        return technique == "PROSPECTIVE"
    # Siemens marks each cine as cardiac triggered, and a retrospectively gated one as RETRO too.
    return "CT" in header.words("ScanOptions") and "RETRO" not in header.words("ImageType")


def beat_ms(header: Keywords, frame_ms: Array | None) -> float:
    """As stated; or else as the frames' times span it; or 0 where nothing tells."""
    if stated := stated_beat_ms(header):
        return stated
    if frame_ms is None or len(frame_ms) < 2 or is_prospective(header):
        return 0.0
    return float(np.diff(frame_ms).mean()) * len(frame_ms)
