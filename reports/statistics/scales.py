"""The scales on which a measure may be taken as normally distributed."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import special

from cohort.storage.tables.schema import FRACTION_PCT

type Values = NDArray[np.float64]
ScaleName = Literal["normal", "log", "logit"]

# A limit that goes further than this from the mean towards the impossible, such as an ESV of 2 mL, is no limit.
MOST_OF_THE_WAY = 0.9


@dataclass(frozen=True)
class Scale:
    """`low` and `high` bound the possible values: numbers, or a column with a row for each measure."""

    name: ScaleName
    low: Values | float
    high: Values | float

    def forward(self, values: Values) -> Values:
        if self.name == "logit":
            return np.asarray(special.logit((values - self.low) / (self.high - self.low)))
        return np.log(values) if self.name == "log" else values

    def back(self, values: Values) -> Values:
        if self.name == "logit":
            return np.asarray(self.low + (self.high - self.low) * special.expit(values))
        return np.exp(values) if self.name == "log" else values

    def fails(self, lower: Values, middle: Values, upper: Values) -> NDArray[np.bool_]:
        """Whether limits are ones that no heart could have. Those on the logit scale never are."""
        is_too_high = upper > middle + MOST_OF_THE_WAY * (self.high - middle)
        is_too_low = lower < middle - MOST_OF_THE_WAY * (middle - self.low)
        return np.asarray((is_too_high & (self.name != "logit")) | (is_too_low & (self.name == "normal")))


def scales_for(possible: tuple[float, float], is_skewed: bool) -> list[ScaleName]:
    """In order of preference. The log scale suits a size; the logit scale, what is bounded at both ends."""
    is_size = possible[0] == 0 and possible != FRACTION_PCT
    others: list[ScaleName] = ["log", "logit"] if is_size else ["logit"]
    return others if is_skewed else ["normal", *others]
