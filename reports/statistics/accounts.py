"""What became of every visit, in counts that may be published: the flow, the causes and the coverage."""

import pandas as pd

from cohort.reports.statistics.counts import Census, blurred_sum, published, small_groups, without_giveaway
from cohort.reports.statistics.exclusions import causes_of, is_corrected, steps_of
from cohort.reports.statistics.reference_limits import LEAST_TO_SHOW
from cohort.reports.statistics.selection import Selection
from cohort.storage.tables.columns import CAUSE_SEPARATOR
from cohort.storage.tables.index_tables import MISSING

ANY_CAUSE, RARE_CAUSES = "any cause", "rare causes"
SLICES = {1: "1 slice", 2: "2 slices", 3: "3 slices", 4: "over 3 slices"}


def common_causes(visits: pd.DataFrame) -> pd.DataFrame:
    """A row for each cause of each flagged or failed visit, indexed like `visits`.

    Rare causes are pooled, since one could point at a person.
    """
    troubled = visits[visits["status"].isin(["flagged", "failed"])]
    causes = causes_of(troubled).str.split(CAUSE_SEPARATOR, regex=False)
    rows = pd.DataFrame({"status": troubled["status"], "cause": causes}).explode("cause")
    is_common = rows.groupby(["status", "cause"])["cause"].transform("size") >= LEAST_TO_SHOW
    return rows.assign(cause=rows["cause"].where(is_common, RARE_CAUSES))


def census_of(selection: Selection) -> Census:
    """It protects the hidden counts of the flow and its causes, and the people in suppressed cells."""
    causes = common_causes(selection.visits)
    has_rare_cause = selection.visits.index.isin(causes.index[causes["cause"] == RARE_CAUSES])
    steps = pd.DataFrame({"step": selection.left_out, "is_rare": has_rare_cause})
    return Census([small_groups(steps), small_groups(selection.cells[selection.kept])])


def flow_of(selection: Selection, census: Census) -> pd.DataFrame:
    steps = steps_of(selection)
    counts = without_giveaway([census.count(applies) for applies in steps.values()])
    return pd.DataFrame({"step": list(steps), "visits": counts})


def causes_table(selection: Selection, census: Census) -> pd.DataFrame:
    """As `cohort status` counts: among all visits, reviewed or not, and a visit under each of its causes."""
    visits, causes, rows = selection.visits, common_causes(selection.visits), []
    # Otherwise all the flagged visits, minus those that the flow leaves out, would tell the few that count.
    is_accepted = selection.kept & ~visits["status"].isin(["ok"])
    census = Census([*census.hidden, small_groups(visits.loc[is_accepted, ["status"]])])
    for status, own in causes.groupby("status"):
        rows.append((status, ANY_CAUSE, census.count(visits["status"].isin([status]))))
        for cause in own["cause"].value_counts().index:
            has_cause = visits.index.isin(own.index[own["cause"] == cause])
            rows.append((status, cause, census.count(pd.Series(has_cause, visits.index))))
    return pd.DataFrame(rows, columns=["status", "cause", "visits"])


def corrected_visits(selection: Selection, census: Census) -> float:
    return census.count(is_corrected(selection.visits))


def coverage_of(visits: pd.DataFrame, census: Census) -> pd.DataFrame:
    """The totals are built up from the rows as published, so that they hold no hidden row exactly."""
    missing = visits.reindex(columns=MISSING).astype(float)
    is_judged = missing.notna().all(axis=1)
    if not is_judged.any():
        return pd.DataFrame(columns=["what", "end", "visits"])
    base, apex = (missing[name].where(is_judged) for name in MISSING)
    is_short, is_short_twice = (base > 0) | (apex > 0), (base > 0) & (apex > 0)

    def or_true_count(is_counted: pd.Series) -> float:
        count = census.count(is_counted)
        return float(is_counted.sum()) if pd.isna(count) else count

    by_end = {"Base": [base == n for n in SLICES], "Apex": [apex == n for n in SLICES]}
    at_each_end = sum(blurred_sum(map(or_true_count, rows)) for rows in by_end.values())
    judged, whole, short = or_true_count(is_judged), (is_judged & ~is_short).sum(), is_short.sum()
    blurred_short = at_each_end - blurred_sum([or_true_count(is_short_twice)])
    if min(short, whole) < LEAST_TO_SHOW:
        blurred_short = blurred_sum([short]) if short < whole else judged - blurred_sum([whole])
    parts = [published(short, blurred_short), census.count(is_short_twice)]
    parts += [census.count(row) for rows in by_end.values() for row in rows]
    counts = [census.count(is_judged), published(whole, judged - blurred_short), *without_giveaway(parts)]
    names = [("Coverage judged", ""), ("Whole LV covered", ""), ("Short at either end", "")]
    names += [("Short at both ends", "both")]
    names += [(f"{end}: {words} missing", end) for end in by_end for words in SLICES.values()]
    return pd.DataFrame(names, columns=["what", "end"]).assign(visits=without_giveaway(counts))
