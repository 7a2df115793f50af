"""Which machine took a scan, from a DICOM header or from the JSON that dcm2niix makes of one."""

import hashlib
import re
import unicodedata

from cohort.kernels.values import Scanner
from cohort.storage.identity import as_text
from cohort.storage.inputs.keywords import Keywords

GAUSS_PER_TESLA = 10_000
FIELD_RANGE_T = (0.01, 15.0)
KEY_DIGITS = 8


def scanner_of(header: Keywords) -> Scanner:
    """Where no serial number or name tells them apart, all machines of one model share a key."""

    def text(keyword: str) -> str:
        return as_text(" ".join(header.text(keyword).split()))

    manufacturer, model = text("Manufacturer"), text("ManufacturerModelName")
    machine = text("DeviceSerialNumber") or text("InstitutionName") + text("StationName")
    # dcm2niix shortens "GE MEDICAL SYSTEMS" to "GE", and may write underscores for spaces.
    whole = unicodedata.normalize("NFKC", f"{manufacturer[:2]}|{model}|{machine}")
    spelling = re.sub(r"[^\w|]|_", "", whole.casefold())
    key = hashlib.sha256(spelling.encode()).hexdigest()[:KEY_DIGITS] if spelling.strip("|") else None
    return Scanner(
        manufacturer or None, model or None, field_strength_t(header.number("MagneticFieldStrength")), key
    )


def field_strength_t(value: float) -> float | None:
    """Some scanners write gauss, and some their exact field, such as 1.494 T."""
    tesla = value / GAUSS_PER_TESLA if value > FIELD_RANGE_T[1] else float(value)
    return round(tesla, 1 if tesla >= 1 else 2) if FIELD_RANGE_T[0] <= tesla <= FIELD_RANGE_T[1] else None
