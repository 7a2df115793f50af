"""How well two tables of indices agree."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from cohort.reports.labels import UNITS
from cohort.reports.statistics.scales import Values
from cohort.reports.statistics.selection import raw_values
from cohort.storage.covariates.id_lists import some
from cohort.storage.covariates.sheets import KEY, visit_numbers
from cohort.storage.errors import UsageError
from cohort.storage.tables.index_tables import ACQUIRED, Measured, is_imputed, is_sound
from cohort.storage.tables.long_axis_columns import LONG_AXIS_INDICES

LEAST_PAIRS = 3
WORST_A_MEASURE = 20
OF_LONG_AXIS = ["lv_gls_pct", *(column.name for column in LONG_AXIS_INDICES)]
SHOWN = [
    "n",
    "mean_first",
    "mean_second",
    "bias",
    "loa_lower",
    "loa_upper",
    "pearson_r",
    "icc",
    "ks_d",
    "ks_p",
]


@dataclass(frozen=True)
class Comparison:
    """`table` has a row for each index. `samples` has the two arrays behind it, in step if `is_paired`.

    disagreements: for each index, the 20 pairs that differ most.
    """

    table: pd.DataFrame
    samples: dict[str, tuple[Values, Values]]
    is_paired: bool
    disagreements: pd.DataFrame
    messages: list[str]

    def __repr__(self) -> str:
        return "\n".join([*self.messages, self.summary()])

    def summary(self) -> str:
        shown = self.table.set_index("measure").reindex(columns=SHOWN).dropna(axis=1, how="all")
        return shown.to_string(float_format="{:.3f}".format, index_names=False)


def icc(first: Values, second: Values) -> float:
    """ICC(2,1): two-way random effects, absolute agreement, single measurements."""
    n, differences = len(first), second - first
    people, methods = np.var(first + second, ddof=1) / 2, n * differences.mean() ** 2 / 2
    error = differences.var(ddof=1) / 2
    return float((people - error) / (people + error + 2 * (methods - error) / n))


@np.errstate(all="ignore")  # A constant column has no correlation: NaN.
def paired_statistics(first: Values, second: Values) -> dict[str, float]:
    """Differences are the second minus the first."""
    n, differences = len(first), second - first
    bias, sd = differences.mean(), differences.std(ddof=1)
    reach = stats.t.ppf(0.975, n - 1) * sd / np.sqrt(n)
    return {
        "n": n,
        "bias": bias,
        "bias_ci_low": bias - reach,
        "bias_ci_high": bias + reach,
        "loa_lower": bias - 1.96 * sd,
        "loa_upper": bias + 1.96 * sd,
        "mean_absolute_difference": np.abs(differences).mean(),
        "pearson_r": np.corrcoef(first, second)[0, 1],
        "icc": icc(first, second),
    }


def sample_statistics(first: Values, second: Values) -> dict[str, float]:
    test = stats.ks_2samp(first, second)
    sizes = {"n_first": len(first), "n_second": len(second)}
    means = {"mean_first": first.mean(), "mean_second": second.mean()}
    return sizes | means | {"ks_d": test.statistic, "ks_p": test.pvalue}


def acquired_values(visits: pd.DataFrame) -> pd.DataFrame:
    """A short-axis measure without an `_acquired_` twin counts only where no slice was imputed."""
    values = raw_values(visits).copy()
    values.loc[is_imputed(visits), ~values.columns.isin(OF_LONG_AXIS)] = np.nan
    twins = {name: twin for name, twin in ACQUIRED.items() if twin in visits}
    return values.assign(**{name: visits[twin].astype(float) for name, twin in twins.items()})


def usable(
    table: Measured, is_chosen: pd.Series, acquired: bool, which: str, messages: list[str]
) -> pd.DataFrame:
    """The IDs and values of the chosen visits that are sound."""
    visits = table.visits[is_chosen]
    kept = is_sound(visits)
    if left_out := (~kept).sum():
        faults = "flagged, failed or rejected" if table.has_reviews else "flagged or failed"
        messages.append(f"Left out {left_out:,} {faults} visit(s) of the {which} table")
    if not table.has_reviews and "quality_score" in visits:
        messages.append(
            f"The {which} table holds no review decisions: give its OUT or phenotypes to apply them"
        )
    if not acquired and (imputed := (kept & is_imputed(visits)).sum()):
        messages.append(
            f"{imputed:,} visit(s) of the {which} table include imputed slices: --acquired compares without them"
        )
    values = acquired_values(visits) if acquired else raw_values(visits)
    return pd.concat([visits[KEY], values], axis=1)[kept]


def chosen_visits(
    visits: pd.DataFrame, wanted: int | None, is_other_numbered: bool, which: str, messages: list[str]
) -> pd.Series:
    """Which rows may be paired. Where the other table doesn't say which visit it holds, nothing is guessed."""
    numbers, everyone = visit_numbers(visits), pd.Series(True, visits.index)
    if numbers.isna().all():
        return everyone
    if wanted is not None:
        if not (is_wanted := numbers.isin([wanted])).any():
            held = some([str(number) for number in sorted(numbers.dropna().unique())])
            raise UsageError(f"the {which} table has no visit {wanted}; it has {held}")
        return is_wanted
    if is_other_numbered:
        return everyone
    is_only = ~visits["subject_id"].duplicated(keep=False) & (numbers.isna() | numbers.isin([numbers.min()]))
    if not is_only.all():
        messages.append(
            f"Left out {(~is_only).sum():,} visit(s) of people with a repeat scan in the {which} table, as the"
            f" other doesn't say which visit it holds: give --visits {numbers.min()} if that is the one"
        )
    return is_only


def worst_pairs(first: pd.DataFrame, second: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """For each measure, the pairs with the largest absolute differences. The frames' rows are in step."""
    pairs = pd.DataFrame(
        {"subject_id": first["subject_id"], "first_visit": first["visit"], "second_visit": second["visit"]}
    )
    parts = []
    for name in names:
        difference = second[name] - first[name]
        rows = pairs.assign(
            measure=name,
            unit=UNITS[name],
            first=first[name],
            second=second[name],
            difference=difference,
            sds_from_bias=(difference - difference.mean()) / difference.std(),
        )
        parts.append(rows.loc[difference.abs().dropna().nlargest(WORST_A_MEASURE).index])
    return pd.concat(parts, ignore_index=True)


def compare_visits(
    one: Measured, other: Measured, visits: tuple[int, int] | None = None, acquired: bool = False
) -> Comparison:
    """Person by person where the tables share people; else as two samples.

    visits: which visit to take from each table. Without them, a visit pairs only with the same visit.
    """
    messages = list(dict.fromkeys(one.messages + other.messages))
    if acquired and not any(twin in table.visits for table in (one, other) for twin in ACQUIRED.values()):
        raise UsageError("--acquired needs columns such as `lv_edv_acquired_ml`, and neither table has them")
    are_numbered, sides = all(table.visits["visit"].notna().any() for table in (one, other)), []
    keys = KEY if are_numbered and not visits else KEY[:1]
    for table, wanted, which in zip((one, other), visits or (None, None), ("first", "second"), strict=True):
        is_chosen = chosen_visits(table.visits, wanted, are_numbered, which, messages)
        sides.append(usable(table, is_chosen, acquired, which, messages).set_index(keys, drop=False))
    first, second = sides
    shared = first.index.intersection(second.index)
    if not (is_paired := len(shared) >= LEAST_PAIRS):
        messages.append(
            f"Only {len(shared)} visit(s) are in both tables, so distributions alone are compared"
        )
        if first["subject_id"].isin(second["subject_id"]).sum() >= LEAST_PAIRS:
            messages.append("The tables hold other visits of the same people: --visits 2,3 pairs two visits")
    else:
        if len(shared) < max(len(first), len(second)):
            alone = (
                f"{len(first) - len(shared):,} of the first and {len(second) - len(shared):,} of the second"
            )
            messages.append(f"{len(shared):,} visits are in both tables; {alone} have no partner")
        first, second = (side.reindex(shared).reset_index(drop=True) for side in sides)
    rows, samples = [], {}
    for name in raw_values(first).columns.intersection(second.columns, sort=False):
        a, b = first[name].to_numpy(), second[name].to_numpy()
        a, b = (each[~np.isnan(a + b if is_paired else each)] for each in (a, b))
        if min(len(a), len(b)) >= LEAST_PAIRS:
            samples[name] = a, b
            paired = paired_statistics(a, b) if is_paired else {}
            rows.append({"measure": name, "unit": UNITS[name], **paired, **sample_statistics(a, b)})
    if not rows:
        why = "".join(f". {message}" for message in messages)
        raise UsageError(f"the tables have no index in common with {LEAST_PAIRS} or more usable values{why}")
    disagreements = worst_pairs(first, second, list(samples)) if is_paired else pd.DataFrame()
    return Comparison(pd.DataFrame(rows), samples, is_paired, disagreements, messages)
