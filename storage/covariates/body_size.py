"""Height and weight together: the indices that follow from them, and whether they can both be right."""

import pandas as pd

from cohort.storage.covariates.id_lists import some
from cohort.storage.covariates.sheets import as_numbers, cells_named
from cohort.storage.errors import UsageError

POSSIBLE_BMI = (8, 90)
# Pounds read as kilograms put anyone with a true BMI of 20.5 or more above this. Few people really are.
SUSPECT_BMI = 45
MOST_SUSPECT_SHARE = 0.15
# Even a bariatric clinic's median is below this, which is a true BMI of 23 in pounds.
MOST_MEDIAN_BMI = 51
MOST_LIKELY_MEDIAN_KG, MOST_MEDIAN_KG = 110, 145  # For a file without heights.
LEAST_FOR_A_MEDIAN = 5


def bmi_of(people: pd.DataFrame) -> pd.Series:
    return people["weight_kg"] / (people["height_cm"] / 100) ** 2


def with_body_size(people: pd.DataFrame) -> pd.DataFrame:
    """Du Bois's body surface area, and BMI unless the user gave their own."""
    people = people.assign(bsa_m2=0.007184 * people["weight_kg"] ** 0.425 * people["height_cm"] ** 0.725)
    return people if "bmi" in people.columns.str.lower() else people.assign(bmi=bmi_of(people))


def looks_like_pounds(people: pd.DataFrame, is_said_to_be_kg: bool) -> bool:
    """In all of the rows or, where no unit is given, in a good part of them, as from one centre of several."""
    bmi, weights = bmi_of(people).dropna(), people["weight_kg"].dropna()
    if bmi.empty:
        most_kg = MOST_MEDIAN_KG if is_said_to_be_kg else MOST_LIKELY_MEDIAN_KG
        return len(weights) >= LEAST_FOR_A_MEDIAN and bool(weights.median() > most_kg)
    if is_said_to_be_kg:
        return len(bmi) >= LEAST_FOR_A_MEDIAN and bool(bmi.median() > MOST_MEDIAN_BMI)
    suspects = int((bmi > SUSPECT_BMI).sum())
    return suspects == len(bmi) or suspects > max(1, MOST_SUSPECT_SHARE * len(bmi))


def checked_weights(people: pd.DataFrame, is_said_to_be_kg: bool, source: str, notes: list[str]) -> pd.Series:
    """`people` has IDs, heights and weights. A weight that doesn't go with its height is named and left out."""
    bmi = bmi_of(people)
    if looks_like_pounds(people, is_said_to_be_kg):
        raise UsageError(
            f"{source} looks like pounds, in all or some rows: as kilograms, its median is"
            f" {people['weight_kg'].median():g} and {(bmi > SUSPECT_BMI).sum():,} have a BMI over {SUSPECT_BMI}."
            " Give all in one unit, and end the header with it: `weight_lb` or `weight_kg`"
        )
    if looks_like_pounds(people, is_said_to_be_kg=False):
        notes.append(f"{source} is unusually high for many people: check that none of it is in pounds")
    if (wrong := bmi.notna() & ~bmi.between(*POSSIBLE_BMI)).any():
        named = some(people["subject_id"][wrong].tolist())
        notes.append(f"{source} gives an impossible BMI for {named}; taken as missing")
    return people["weight_kg"].mask(wrong)


def checked_bmi(people: pd.DataFrame, header: str, source: str, notes: list[str]) -> pd.Series:
    """The user's own column, without values that nobody has, such as a code of -999."""
    cells, bmi = people[header], as_numbers(people[header])
    if (wrong := bmi.notna() & ~bmi.between(*POSSIBLE_BMI)).any():
        notes.append(
            f"{source} is impossible for {cells_named(people['subject_id'], cells, wrong)}; taken as missing"
        )
    return cells.mask(wrong)
