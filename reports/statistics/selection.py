"""Who counts towards the ranges, in which cell, and with which values."""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np
import pandas as pd

from cohort.reports.statistics.conditions import find_column, meets
from cohort.storage.errors import UsageError
from cohort.storage.tables.range_columns import RAW, SCALING, indexed

CELL = ["stratum", "sex", "age_group"]
MOST_STRATA = 50
DECADES = (0, *range(5, 126, 10))
TOTAL, INCLUDED = "All visits", "People in the ranges"
ACCEPTED = "Of these, flagged and then accepted on review"


@dataclass(frozen=True)
class Options:
    """age_bands: the first year of each group, and then the year after the last."""

    by: tuple[str, ...] = ()
    where: str | None = None
    age_bands: tuple[int, ...] = DECADES

    def __post_init__(self) -> None:
        if len(self.age_bands) < 2 or any(not 0 <= a < b for a, b in pairwise(self.age_bands)):
            raise UsageError("age bands must be two or more rising ages: 45,55,65 gives 45-54 and 55-64")

    @property
    def population(self) -> str:
        return f"reference range: {self.where}" if self.where else "population distribution"


def with_body_size(people: pd.DataFrame) -> pd.DataFrame:
    """Du Bois's body surface area, and BMI unless the user gave their own."""
    height_cm, weight_kg = people["height_cm"], people["weight_kg"]
    people = people.assign(bsa_m2=0.007184 * weight_kg**0.425 * height_cm**0.725)
    has_bmi = "bmi" in people.columns.str.lower()
    return people if has_bmi else people.assign(bmi=weight_kg / (height_cm / 100) ** 2)


def raw_values(visits: pd.DataFrame) -> pd.DataFrame:
    values = visits[[column.name for column in RAW if column.name in visits]].astype(float)
    if "lv_gls_pct" in values and "lv_gls_basis" in visits:
        values["lv_gls_pct"] = values["lv_gls_pct"].where(visits["lv_gls_basis"].isin(["long_axis"]))
    return values.where(np.isfinite(values))


def measure_values(visits: pd.DataFrame, people: pd.DataFrame) -> pd.DataFrame:
    """Each measure that anyone has, raw and indexed."""
    values = raw_values(visits)
    sizes = {"bsa": people["bsa_m2"], "height": people["height_cm"] / 100}
    scaled = {
        indexed(column, divisor).name: values[column.name] / size
        for divisor, size in sizes.items()
        for column in SCALING
        if column.name in values
    }
    return values.assign(**scaled).dropna(axis=1, how="all")


def strata_columns(people: pd.DataFrame, by: tuple[str, ...]) -> pd.DataFrame:
    """As text. Sex is a stratum already."""
    names = dict.fromkeys(find_column(people, name) for name in by)
    return people[[name for name in names if name != "sex"]].convert_dtypes().astype("string")


def cells_of(people: pd.DataFrame, options: Options) -> pd.DataFrame:
    """Each visit's stratum, sex and age group; null where it has none."""
    labels = [f"{first}-{after - 1}" for first, after in pairwise(options.age_bands)]
    age_group = pd.cut(people["age_years"], list(options.age_bands), right=False, labels=labels)
    columns = strata_columns(people, options.by)
    parts = [f"{name}=" + columns[name] for name in columns]
    stratum = reduce(lambda a, b: a + ", " + b, parts or [pd.Series("all", people.index, "string")])
    if stratum.nunique() > MOST_STRATA:
        raise UsageError(f"--by makes {stratum.nunique():,} strata, and the limit is {MOST_STRATA}")
    cells = {"stratum": stratum, "sex": people["sex"], "age_group": age_group}
    return pd.DataFrame(cells).astype("category")


def unsound(visits: pd.DataFrame) -> dict[str, pd.Series]:
    """Steps that leave a visit out for its own faults."""
    failed, decision = visits["status"].isin(["failed"]), visits["decision"]
    return {
        "Failed": failed,
        "Rejected on review": decision.isin(["rejected"]),
        "Flagged": ~visits["status"].isin(["ok"]) & ~decision.isin(["accepted"]),
    }


def is_sound(visits: pd.DataFrame) -> pd.Series:
    return ~pd.DataFrame(unsound(visits)).any(axis=1)


def is_later(visits: pd.DataFrame, among: pd.Series) -> pd.Series:
    """Whether the same person has an earlier visit among those."""
    in_order = visits.loc[among, ["subject_id", "visit"]].sort_values("visit", kind="stable")
    return in_order["subject_id"].duplicated().reindex(visits.index, fill_value=False)


def first_causes(reasons: pd.Series) -> pd.Series:
    """Up to the colon: what follows can name a file, and so a person."""
    return reasons.astype("string").str.replace(r"(?s)[:;].*", "", regex=True).fillna("not given")


def select(
    visits: pd.DataFrame, people: pd.DataFrame, is_listed: pd.Series, cells: pd.DataFrame, options: Options
) -> tuple[pd.Series, pd.DataFrame]:
    """Which visits count, and how many each step left out. `is_listed` tells who has a row of covariates."""
    steps = unsound(visits) | {
        "A later visit of the same person": is_later(visits, is_sound(visits)),
        "Sex or age unknown": people["sex"].isna() | people["age_years"].isna(),
        "Outside the age bands": cells["age_group"].isna(),
    }
    if options.where:
        steps["Not known to meet the condition"] = ~(is_listed & meets(people, options.where))
    if options.by:
        steps["Stratum unknown"] = cells["stratum"].isna()
    kept = pd.Series(True, visits.index)
    flow: list[tuple[str, str | None, int]] = [(TOTAL, None, len(visits))]
    for step, applies in steps.items():
        leaving, kept = kept & applies, kept & ~applies
        if step in ("Failed", "Flagged") and leaving.any():
            causes = first_causes(visits["reason"][leaving]).value_counts()
            flow += [(step, str(cause), count) for cause, count in causes.items()]
        else:
            flow.append((step, None, int(leaving.sum())))
    flow.append((INCLUDED, None, int(kept.sum())))
    if accepted := int((kept & ~visits["status"].isin(["ok"])).sum()):
        flow.append((ACCEPTED, None, accepted))
    return kept, pd.DataFrame(flow, columns=["step", "cause", "visits"])
