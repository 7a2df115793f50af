"""Values by DICOM keyword, which both a DICOM header and the JSON beside a NIfTI file give."""

import math
import re
from abc import ABC, abstractmethod
from typing import Any

# Values of ImageType, such as Philips's `P_FFE`, and of ComplexImageComponent (PS3.3 C.8.13.3.1.5).
NOT_MAGNITUDE = re.compile(r"[PRI](?:_\w+)?|(?:PHASE|VELOCITY)(?:[ _]MAP)?|REAL|IMAG(?:INARY)?", re.I)
OTHER_SEQUENCE = re.compile(
    r"inline_?vf|tagging|molli|flow|aort|locali[sz]er|scout|perf|t[12]_?map|psir|lge", re.I
)


class Keywords(ABC):
    __slots__ = ()

    @abstractmethod
    def get(self, keyword: str) -> Any:
        """None where the value is absent, empty or malformed; a tuple where there are several."""

    def number(self, keyword: str, default: Any = 0.0) -> Any:
        value = self.get(keyword)
        return float(value) if isinstance(value, (float, int)) and math.isfinite(value) else default

    def text(self, keyword: str) -> str:
        return str(self.get(keyword) or "")

    def words(self, keyword: str) -> set[str]:
        value = self.get(keyword)
        return set(map(str, value)) if isinstance(value, tuple) else {str(value)}

    def is_magnitude(self) -> bool:
        return not any(
            map(NOT_MAGNITUDE.fullmatch, self.words("ImageType") | self.words("ComplexImageComponent"))
        )

    def names_another_sequence(self) -> bool:
        """Whether the description is of something other than the plain cine."""
        return OTHER_SEQUENCE.search(self.text("SeriesDescription")) is not None
