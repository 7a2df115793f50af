"""Reference limits of one cell of people, for many measures at once."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import special

from cohort.kernels.values import Array
from cohort.reports.statistics.scales import Scale, ScaleName, Values, scales_for

LEAST_TO_SHOW = 5
LEAST_TO_TRUST = 120
TAIL = 0.025
CONFIDENCE_TAIL = 0.05
SCALES: tuple[ScaleName, ...] = ("normal", "log", "logit")
SKEWED_ABOVE = 0.4  # Here the normal limits already leave about 1.5% below and 3.5% above.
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


def scaled(names: NDArray[np.str_], possible: Values) -> Iterator[tuple[NDArray[np.bool_], Scale]]:
    """Each scale that is among the measures' `names`, with the rows that are on it."""
    for name in SCALES:
        if (rows := names == name).any():
            low, high = np.hsplit(possible[rows], 2)
            yield rows, Scale(name, low, high)


@np.errstate(all="ignore")  # An empty or constant row gives NaN, which is the answer.
def skewed_measures(cells: Sequence[Values], possible: Sequence[tuple[float, float]]) -> NDArray[np.bool_]:
    """Whether each measure is skewed, by more than chance, and less so on its other scale.

    It is judged over all cells of (measure, person), so that neighbouring cells are treated alike.
    """
    others = np.array([scales_for(bounds, is_skewed=True)[0] for bounds in possible])
    people, raw_sum, other_sum = np.zeros((3, len(possible)))
    for values in cells:
        n, _, _, raw = moments(values)
        other = np.empty(len(values))
        for rows, scale in scaled(others, np.array(possible, float)):
            *_, other[rows] = moments(scale.forward(values[rows]))
        n = np.where((n >= LEAST_TO_SHOW) & np.isfinite(raw + other), n, 0)
        people += n
        raw_sum += n * np.nan_to_num(raw)
        other_sum += n * np.nan_to_num(other)
    raw, other, standard_error = np.abs(raw_sum / people), np.abs(other_sum / people), np.sqrt(6 / people)
    return np.asarray((raw > SKEWED_ABOVE) & (raw > 2 * standard_error) & (other < raw))


@np.errstate(all="ignore")
def limits_on(names: NDArray[np.str_], values: Values, possible: Values) -> dict[str, Values]:
    """The prediction interval of each row on its named scale, with the confidence interval of either limit."""
    keys = ("lower", "upper", "lower_ci_low", "lower_ci_high", "upper_ci_low", "upper_ci_high")
    limits = np.full((len(values), len(keys)), np.nan)
    for rows, scale in scaled(names, possible):
        n, mean, sd, _ = moments(scale.forward(values[rows]))
        reach, (near, far) = prediction_factor(n), np.transpose([confidence_factors(count) for count in n])
        sds_from_mean = np.column_stack([-reach, reach, -far, -near, near, far])
        limits[rows] = scale.back(mean[:, None] + sds_from_mean * sd[:, None])
    return dict(zip(keys, limits.T, strict=True))


@np.errstate(all="ignore")
def all_limits(
    values: Values, possible: Sequence[tuple[float, float]], is_skewed: Sequence[bool]
) -> dict[str, Array]:
    """Columns of the range tables for (measure, person) values, before anything is suppressed.

    Each measure's limits are on the first of its scales that gives limits which a heart could have.
    """
    n, mean, sd, _ = moments(values)
    bounds, reach = np.reshape(possible, (-1, 2)).astype(float), prediction_factor(n) * sd
    choices = list(map(scales_for, possible, is_skewed, strict=True))
    while True:
        names = np.array([each[0] for each in choices], str)
        limits, has_failed = limits_on(names, values, bounds), np.zeros(len(values), bool)
        interval = np.column_stack([limits["lower"], mean, limits["upper"]])
        for rows, scale in scaled(names, bounds):
            has_failed[rows] = scale.fails(*np.hsplit(interval[rows], 3)).ravel()
        if not has_failed.any():
            break
        choices = [each[1:] if failed else each for each, failed in zip(choices, has_failed, strict=True)]
    limits |= empirical_centiles(values, n)
    limits = {
        name: column.clip(*bounds.T) for name, column in limits.items()
    }  # For the confidence intervals.
    on_log = {f"log_{name}": np.where(names == "log", limits[name], np.nan) for name in ("lower", "upper")}
    on_normal = {"normal_lower": mean - reach, "normal_upper": mean + reach}
    return {"n": n, "mean": mean, "sd": sd, "scale": names, **limits, **on_log, **on_normal}
