"""Who counts towards the ranges, in which cell, and with which values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import pandas as pd

from cohort.reports.statistics.conditions import find_column, meets, names_in
from cohort.reports.statistics.reference_limits import LEAST_TO_SHOW
from cohort.storage.covariates.body_size import with_body_size
from cohort.storage.covariates.people import BASICS, Covariates, attach
from cohort.storage.covariates.refusals import without_refusals
from cohort.storage.covariates.sheets import visit_numbers
from cohort.storage.errors import UsageError
from cohort.storage.tables.index_tables import Measured, is_sound, only_possible
from cohort.storage.tables.range_columns import MASS_TO_VOLUME, RAW, SCALING, indexed

CELL = ["stratum", "sex", "age_group"]
ALL = "all"
MOST_STRATA = 50
DECADES = (0, *range(5, 126, 10))
FAILED, REJECTED, FLAGGED = "Failed", "Rejected on review", "Flagged"
LATER, UNKNOWN = "A later visit of the same person", "Sex or age unknown"
UNMET = "Not known to meet the condition"
# They can name a person or a file, and the names of strata are printed in the report.
NOT_FOR_CHOOSING = ["subject_id", "reason", "notes"]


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

    @property
    def columns(self) -> list[str]:
        """Those that the options name, as the user spelled them."""
        return [*self.by, *names_in(self.where)]


@dataclass(frozen=True)
class Selection:
    """Each frame has a row for every visit.

    people: the covariates, with refusals to answer as missing.
    values: each measure that anyone has, raw and derived.
    strata: the columns of `--by`, as text.
    left_out: the first step that leaves the visit out, as a category; null for one that counts.
    pooled: "sex" or "age" where too few are known, so that the ranges are for all together.
    """

    visits: pd.DataFrame
    people: pd.DataFrame
    values: pd.DataFrame
    strata: pd.DataFrame
    cells: pd.DataFrame
    left_out: pd.Series
    pooled: tuple[str, ...]
    messages: list[str]

    @property
    def kept(self) -> pd.Series:
        return self.left_out.isna()


def raw_values(visits: pd.DataFrame) -> pd.DataFrame:
    return visits[[column.name for column in RAW if column.name in visits]]


def measure_values(visits: pd.DataFrame, people: pd.DataFrame) -> pd.DataFrame:
    raw, derived = raw_values(visits).dropna(axis=1, how="all"), {}
    if "lv_mass_g" in raw and "lv_edv_ml" in raw:
        derived[MASS_TO_VOLUME.name] = raw["lv_mass_g"] / raw["lv_edv_ml"]
    for divisor, size in (("bsa", people["bsa_m2"]), ("height", people["height_cm"] / 100)):
        derived |= {indexed(c, divisor).name: raw[c.name] / size for c in SCALING if c.name in raw}
    possible = only_possible(pd.DataFrame(derived, raw.index))
    return pd.concat([raw, possible], axis=1).dropna(axis=1, how="all").rename_axis(columns="measure")


def strata_columns(choices: pd.DataFrame, by: tuple[str, ...]) -> pd.DataFrame:
    """As text. Sex is a stratum already."""
    names = dict.fromkeys(find_column(choices.columns, name) for name in by)
    return choices[[name for name in names if name != "sex"]].convert_dtypes().astype("string")


def too_few_known(people: pd.DataFrame) -> tuple[str, ...]:
    known = {"sex": people["sex"].count(), "age": people["age_years"].count()}
    return tuple(
        name for name, n in known.items() if n < LEAST_TO_SHOW <= len(people) or n == 0 < len(people)
    )


def cells_of(
    people: pd.DataFrame, strata: pd.DataFrame, age_bands: Sequence[int], pooled: tuple[str, ...]
) -> pd.DataFrame:
    """Each visit's stratum, sex and age group; null where it has none."""
    labels = [f"{first}-{after - 1}" for first, after in pairwise(age_bands)]
    age_group = pd.cut(people["age_years"], list(age_bands), right=False, labels=labels)
    parts = [f"{name}=" + strata[name] for name in strata]
    stratum = reduce(lambda a, b: a + ", " + b, parts or [pd.Series(ALL, people.index, "string")])
    if stratum.nunique() > MOST_STRATA:
        raise UsageError(f"--by makes {stratum.nunique():,} strata, and the limit is {MOST_STRATA}")
    sex, ages = (ALL if "sex" in pooled else people["sex"]), (ALL if "age" in pooled else age_group)
    return pd.DataFrame({"stratum": stratum, "sex": sex, "age_group": ages}).astype("category")


def is_later(visits: pd.DataFrame, among: pd.Series) -> pd.Series:
    """Whether the same person has an earlier visit among those."""
    in_order = (
        visits[["subject_id"]].assign(visit=visit_numbers(visits))[among].sort_values("visit", kind="stable")
    )
    return in_order["subject_id"].duplicated().reindex(visits.index, fill_value=False)


def first_step(steps: dict[str, pd.Series]) -> pd.Series:
    applies = pd.DataFrame(steps)
    codes = applies.to_numpy(bool).argmax(axis=1)
    codes[~applies.any(axis=1)] = -1
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(steps)), applies.index)


def select(measured: Measured, covariates: Sequence[Covariates], options: Options) -> Selection:
    """Each person counts at their earliest sound visit, unless the options choose among visits."""
    visits, sound = measured.visits, is_sound(measured.visits)
    given, is_listed, messages = attach(visits, [*covariates, *measured.covariates])
    answers = given.columns.difference(list(BASICS))
    given = with_body_size(given)
    people = given.assign(**{name: without_refusals(given[name]) for name in answers})
    values = measure_values(visits, people)

    # A covariate wins over an index of the same name.
    own = pd.concat([visits, values.drop(columns=visits.columns, errors="ignore")], axis=1)
    own = own.drop(columns=[*NOT_FOR_CHOOSING, *people.columns], errors="ignore")
    choices = pd.concat([people, own], axis=1)
    strata, pooled = strata_columns(choices, options.by), too_few_known(people[sound])
    cells = cells_of(people, strata, options.age_bands, pooled)

    steps = {FAILED: visits["status"].isin(["failed"]), REJECTED: visits["decision"].isin(["rejected"])}
    steps[FLAGGED], candidates, condition = ~sound, sound, {}
    if options.where:
        is_met = meets(pd.concat([given, own], axis=1), options.where, answers)
        named = {find_column(choices.columns, name) for name in names_in(options.where)}
        if named & set(people.columns):
            is_met &= is_listed  # For someone absent from the file, a blank doesn't mean "no".
        condition = {UNMET: ~is_met}
        if "visit" in named:
            steps, candidates = steps | condition, sound & is_met
    if "visit" not in strata:
        steps[LATER] = is_later(visits, candidates)
    steps[UNKNOWN] = cells["sex"].isna() | (people["age_years"].isna() & ("age" not in pooled))
    steps["Outside the age bands"] = cells["age_group"].isna()
    steps |= condition | ({"Stratum unknown": cells["stratum"].isna()} if options.by else {})
    messages = measured.messages + messages
    return Selection(visits, people, values, strata, cells, first_step(steps), pooled, messages)
