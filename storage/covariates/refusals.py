"""Answers that say nothing of the person: UK Biobank's "Do not know" and "Prefer not to answer", and -999."""

import pandas as pd

from cohort.storage.covariates.headers import BIOBANK_HEADER

NEVER_VALUES = (-999, -9999)
CODES = (
    -1,
    -3,
    -121,
    -818,
    -9,
    -99,
    *NEVER_VALUES,
)  # UK Biobank's four, and other studies' for a missing value.
WORDS = ("do not know", "prefer not to answer", *map(str, CODES))
TRUE_ANSWERS = (-7, -10)  # "None of the above" and "Less than one".
MOST_NEGATIVE_CODES = 6


def is_refusal(column: pd.Series) -> pd.Series:
    """A column that merely runs below zero, such as a score from -3 to 3 or a coding by -1 and 1, has no -1 or -3."""
    if not pd.api.types.is_numeric_dtype(column):
        return column.astype("string").str.lower().isin(WORDS)
    numbers = column.astype(float)
    negatives = numbers[numbers < 0].drop_duplicates()
    if BIOBANK_HEADER.fullmatch(str(column.name)):
        is_coded = len(negatives) <= MOST_NEGATIVE_CODES and (negatives % 1 == 0).all()
    else:
        is_coded = negatives.isin((*CODES, *TRUE_ANSWERS)).all() and (numbers.abs().dropna() != 1).any()
    return numbers.isin(CODES if is_coded else NEVER_VALUES)


def without_refusals(column: pd.Series) -> pd.Series:
    refused = is_refusal(column)
    return column.mask(refused) if refused.any() else column
