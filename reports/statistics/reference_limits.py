"""Reference limits of one cell of people, for many measures at once."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import special

Values = NDArray[np.float64]

LEAST_TO_SHOW = 5
LEAST_TO_TRUST = 120
TAIL = 0.025
CONFIDENCE_TAIL = 0.05
CENTILES = {"p2_5": TAIL, "p50": 0.5, "p97_5": 1 - TAIL}


def moments(values: Values) -> tuple[Values, Values, Values, Values]:
    """Count, mean, SD and skewness of each row of (measure, person), in which NaN is absent."""
    present = ~np.isnan(values)
    n = present.sum(1).astype(float)
    mean = np.sum(values, 1, where=present) / n
    deviations = np.where(present, values - mean[:, None], 0)
    squares = deviations * deviations
    spread = squares.sum(1)
    return n, mean, np.sqrt(spread / (n - 1)), (squares * deviations).sum(1) / n / (spread / n) ** 1.5


def prediction_factor(n: Values) -> Values:
    """How many SDs from the mean hold a new person 95% of the time, the mean and SD being estimates."""
    return np.asarray(special.stdtrit(n - 1, 1 - TAIL) * np.sqrt(1 + 1 / n))


@lru_cache(maxsize=4096)
def confidence_factors(n: float) -> tuple[float, float]:
    """SDs from the mean between which a normal population's 97.5th centile lies: the noncentral t."""
    if n < LEAST_TO_SHOW:
        return np.nan, np.nan
    shift = special.ndtri(1 - TAIL) * np.sqrt(n)
    near, far = special.nctdtrit(n - 1, shift, [CONFIDENCE_TAIL, 1 - CONFIDENCE_TAIL]) / np.sqrt(n)
    return near, far


def harrell_davis(ordered: Values, share: float) -> tuple[float, float]:
    """A centile and its standard error (Maritz-Jarrett).

    It averages over many neighbours, so unlike an order statistic it is nobody's own value.
    """
    n = len(ordered)
    reach = 10 * np.sqrt(n * share * (1 - share)) + 20  # Weights further out are below rounding.
    first, last = max(0, int(n * share - reach)), min(n, int(n * share + reach))
    edges = special.betainc((n + 1) * share, (n + 1) * (1 - share), np.arange(first, last + 1) / n)
    weights, near = np.diff(edges), ordered[first:last]
    centile = weights @ near
    return centile, np.sqrt(weights @ (near - centile) ** 2)


def empirical_centiles(values: Values, n: Values) -> dict[str, Values]:
    found = np.full((len(CENTILES), len(values), 2), np.nan)
    for row in np.flatnonzero(n >= LEAST_TO_TRUST):
        ordered = np.sort(values[row])[: int(n[row])]
        found[:, row] = [harrell_davis(ordered, share) for share in CENTILES.values()]
    columns = dict(zip(CENTILES, found[..., 0], strict=True))
    for name, error in (("p2_5", found[0, :, 1]), ("p97_5", found[-1, :, 1])):
        reach = special.ndtri(1 - CONFIDENCE_TAIL) * error
        columns |= {f"{name}_ci_low": columns[name] - reach, f"{name}_ci_high": columns[name] + reach}
    return columns


@np.errstate(all="ignore")  # An empty or constant row gives NaN, which is the answer.
def normal_limits(values: Values) -> dict[str, Values]:
    n, mean, sd, skewness = moments(values)
    reach = prediction_factor(n) * sd
    return {"n": n, "mean": mean, "sd": sd, "lower": mean - reach, "upper": mean + reach, "skew": skewness}


@np.errstate(all="ignore")
def all_limits(values: Values) -> dict[str, Values]:
    """Columns of the range tables for (measure, person) values, before anything is suppressed."""
    columns = normal_limits(values)
    n, mean, sd = columns["n"], columns["mean"], columns["sd"]
    near, far = np.reshape([confidence_factors(count) for count in n], (-1, 2)).T * sd
    columns |= {"lower_ci_low": mean - far, "lower_ci_high": mean - near}
    columns |= {"upper_ci_low": mean + near, "upper_ci_high": mean + far}
    logs = normal_limits(np.where((values <= 0).any(1, keepdims=True), np.nan, np.log(values)))
    columns |= {
        "log_lower": np.exp(logs["lower"]),
        "log_upper": np.exp(logs["upper"]),
        "log_skew": logs["skew"],
    }
    return columns | empirical_centiles(values, n)
