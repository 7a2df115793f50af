"""The count from all visits to the people in the ranges."""

import pandas as pd

from cohort.reports.statistics.selection import FAILED, FLAGGED, Selection

TOTAL, INCLUDED = "All visits", "People in the ranges"
INCLUDED_BY_VISIT = "Visits in the ranges, one for each person and stratum"
ACCEPTED = "Of these, flagged and then accepted on review"
CORRECTED = "Of these, corrected by a reviewer"
NO_CAUSE = "cause not given"


def causes_of(visits: pd.DataFrame) -> pd.Series:
    return visits.reindex(columns=["causes"])["causes"].astype("string").fillna(NO_CAUSE)


def is_corrected(visits: pd.DataFrame) -> pd.Series:
    return visits.reindex(columns=["corrected"])["corrected"].isin([True])


def steps_of(selection: Selection) -> dict[str, pd.Series]:
    """Which visits each row of the flow counts."""
    visits, kept = selection.visits, selection.kept
    steps = {TOTAL: pd.Series(True, visits.index)}
    steps |= {step: selection.left_out == step for step in selection.left_out.cat.categories}
    steps[INCLUDED_BY_VISIT if "visit" in selection.strata else INCLUDED] = kept
    among_kept = {ACCEPTED: kept & ~visits["status"].isin(["ok"]), CORRECTED: kept & is_corrected(visits)}
    return steps | {step: applies for step, applies in among_kept.items() if applies.any()}


def exclusions(selection: Selection) -> pd.DataFrame:
    """A step's rows add up to its count, so a visit with two causes is in the row for that pair."""
    rows: list[tuple[str, str | None, int]] = []
    for step, applies in steps_of(selection).items():
        if step in (FAILED, FLAGGED) and applies.any():
            causes = causes_of(selection.visits)[applies].value_counts()
            rows += [(step, str(cause), count) for cause, count in causes.items()]
        else:
            rows.append((step, None, int(applies.sum())))
    return pd.DataFrame(rows, columns=["step", "cause", "visits"])
