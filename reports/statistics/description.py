"""Who the people in the ranges are: a paper's Table 1."""

import pandas as pd

from cohort.reports.labels import BODY, MAIN_MEASURES
from cohort.reports.statistics.counts import Census, without_giveaway
from cohort.reports.statistics.reference_limits import LEAST_TO_SHOW
from cohort.reports.statistics.selection import Selection
from cohort.storage.covariates.headers import plain
from cohort.storage.covariates.sheets import as_numbers

EVERYONE, PEOPLE, WOMEN, OTHER = "All", "People", "Women", "Ethnicity: other or unknown"
MOST_ETHNIC_GROUPS = 8


def in_small_cells(values: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """Which values belong to a suppressed cell of the ranges."""
    has_value = values.notna()
    in_cell = has_value.groupby([cells[key] for key in cells.columns], observed=True).transform("sum")
    return has_value & (in_cell < LEAST_TO_SHOW)


def safe_to_average(values: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """Without those of suppressed cells, where they are so few that two means would give their values away."""
    is_suppressed = in_small_cells(values, cells)
    pooled = is_suppressed.groupby([cells["stratum"], cells["sex"]], observed=True).transform("sum")
    return values.mask(is_suppressed & (pooled < LEAST_TO_SHOW))


def ethnic_groups(people: pd.DataFrame, groups: dict[str, pd.Series]) -> dict[str, pd.Series]:
    """The largest groups and the rest, pooled until no column of the table has 1 to 4 people in a row."""
    column = next((name for name in people.columns if plain(name) == "ethnicity"), None)
    if column is None:
        return {}
    ethnicity = people[column].convert_dtypes().astype("string")

    def has_few(is_counted: pd.Series) -> bool:
        return any(0 < (is_counted & members).sum() < LEAST_TO_SHOW for members in groups.values())

    largest = ethnicity[groups[EVERYONE]].value_counts().index[:MOST_ETHNIC_GROUPS]
    named = [name for name in largest if not has_few(ethnicity.isin([name]))]
    while named and has_few(~ethnicity.isin(named)):
        named.pop()
    rows = {f"Ethnicity: {name}": ethnicity.isin([name]) for name in named}
    has_others = bool(named) and (groups[EVERYONE] & ~ethnicity.isin(named)).any()
    return rows | ({OTHER: ~ethnicity.isin(named)} if has_others else {})


def describe(selection: Selection, census: Census, by: str) -> pd.DataFrame:
    """For all the people in the ranges and for each `by` ("sex" or "stratum"): a count, or a mean and SD."""
    kept, people, cells = selection.kept, selection.people, selection.cells
    sizes = cells[by][kept].value_counts(sort=False)
    groups = {EVERYONE: kept}
    groups |= {
        str(name): kept & (cells[by] == name) for name in sizes.index[sizes >= LEAST_TO_SHOW] if name != "all"
    }
    body = people.rename(columns=lambda name: "bmi" if name.lower() == "bmi" else name)
    body = body.loc[:, ~body.columns.duplicated()][list(BODY)].apply(as_numbers)
    main = selection.values.reindex(columns=[name for name in MAIN_MEASURES if name in selection.values])
    main = main if len(main.columns) else selection.values.iloc[:, : len(MAIN_MEASURES)]
    values = safe_to_average(pd.concat([body, main], axis=1)[kept], cells[kept])

    categories = {PEOPLE: kept} | (
        {} if by == "sex" or "sex" in selection.pooled else {WOMEN: cells["sex"] == "female"}
    )
    categories |= ethnic_groups(people, groups)
    rows: list[dict[str, object]] = []
    for group, members in groups.items():
        counts = without_giveaway([census.count(members & is_counted) for is_counted in categories.values()])
        rows += [{"group": group, "what": what, "n": n} for what, n in zip(categories, counts, strict=True)]
        for name, column in values[members[kept]].items():
            if column.count() >= LEAST_TO_SHOW:
                rows.append({"group": group, "what": name, "mean": column.mean(), "sd": column.std()})
    return pd.DataFrame(rows, columns=["group", "what", "n", "mean", "sd"])
