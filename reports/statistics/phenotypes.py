"""The tables to start an analysis from: a row for each visit, and one for each pair of successive visits."""

import numpy as np
import pandas as pd

from cohort.reports.statistics.selection import Selection
from cohort.storage.covariates.people import BASICS
from cohort.storage.covariates.sheets import KEY, as_numbers, visit_numbers
from cohort.storage.tables.index_tables import is_sound
from cohort.storage.tables.range_columns import PHENOTYPES

DAYS_A_YEAR = 365.25
OF_THE_PERSON = (*BASICS, "bsa_m2", "bmi")


def phenotypes(selection: Selection) -> pd.DataFrame:
    """A covariate that has the name of one of our columns gets `covariate_` before it."""
    visits, people = selection.visits, selection.people
    ours = {column.name for column in PHENOTYPES.columns}.difference(OF_THE_PERSON)
    names = {name: f"covariate_{name}" for name in people.columns if name.lower() in ours}
    bmi = next(name for name in people.columns if name.lower() == "bmi")
    people = people.drop(columns=bmi).rename(columns=names)
    verdicts = {
        "decision": visits["decision"].mask(visits["decision"] == ""),
        "sound": is_sound(visits),
        "in_reference": selection.kept,
        "left_out": selection.left_out.astype("string"),
        "bmi": as_numbers(selection.people[bmi]),
    }
    derived = selection.values.drop(columns=visits.columns, errors="ignore")
    table = pd.concat([pd.DataFrame(verdicts), visits, people, derived], axis=1)
    return table.loc[:, ~table.columns.duplicated()]


def changes(selection: Selection) -> pd.DataFrame:
    """A visit that isn't sound is passed over, so its neighbours form a pair."""
    visits = selection.visits
    in_order = visits[KEY].assign(visit=visit_numbers(visits))[is_sound(visits)].dropna().sort_values(KEY)
    is_repeat = in_order["subject_id"].duplicated().to_numpy()
    if not is_repeat.any():
        return pd.DataFrame()
    earlier, later = in_order.index[np.flatnonzero(is_repeat) - 1], in_order.index[is_repeat]

    def pairs_of(frame: pd.DataFrame, columns: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
        first, second = (
            frame.reindex(rows, columns=columns).reset_index(drop=True) for rows in (earlier, later)
        )
        return first, second

    first, second = pairs_of(selection.people, ["scan_date", "age_years"])
    dates = [pd.to_datetime(each["scan_date"], format="ISO8601", errors="coerce") for each in (first, second)]
    by_dates, by_ages = (dates[1] - dates[0]).dt.days / DAYS_A_YEAR, second["age_years"] - first["age_years"]
    # One date or age for both visits tells nothing, and a negative interval is a mistake.
    by_dates, by_ages = by_dates.where(by_dates > 0), by_ages.where(by_ages > 0)
    interval_years = by_dates.fillna(by_ages)
    basis = pd.Series("dates", by_dates.index).where(by_dates.notna(), "ages").where(interval_years.notna())

    first, second = pairs_of(selection.values, list(selection.values.columns))
    change = second - first
    first, second = pairs_of(visits, [*KEY, "scanner_key"])
    about = {
        "subject_id": first["subject_id"],
        "first_visit": first["visit"],
        "second_visit": second["visit"],
        "interval_years": interval_years,
        "interval_basis": basis,
        "same_scanner": first["scanner_key"].astype("string") == second["scanner_key"].astype("string"),
    }
    per_year = change.div(interval_years, axis=0).add_suffix("_change_per_year")
    return pd.concat([pd.DataFrame(about), change.add_suffix("_change"), per_year], axis=1)
