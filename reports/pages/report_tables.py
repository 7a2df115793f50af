"""The report's tables. Each fits the width of an A4 page, and carries its caption and key."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import pandas as pd

from cohort.reports.labels import SEGMENT_NAMES, SEXES, label, number, p_value
from cohort.reports.pages.blocks import Block, Table, even_parts
from cohort.reports.statistics.description import PEOPLE
from cohort.reports.statistics.disclosure import Shareable
from cohort.reports.statistics.reference_limits import LEAST_TO_SHOW, LEAST_TO_TRUST
from cohort.reports.statistics.sites import LEAST_AT_A_SITE, SIGNIFICANT_BELOW

Row = Mapping[Hashable, Any]
MOST_AGE_GROUPS, MOST_STRATA = 4, 4  # Side by side, on a page.
FINER = 20  # A spread over this gives a decimal more, for differences and confidence intervals.
NONE = "–"
SCALE_MARKS = {"normal": "", "log": "‡", "logit": "§"}
MARKS = {
    "†": f"† Under {LEAST_TO_TRUST} people: the limits are uncertain.",
    "‡": "‡ Both limits were found on the log scale, as the normal one doesn't suit these values.",
    "§": "§ Both limits were found on the logit scale, as the normal one doesn't suit these values.",
    "≈": "≈ Rounded, so that hidden counts can't be worked out.",
    f"<{LEAST_TO_SHOW}": f"<{LEAST_TO_SHOW} Hidden, as under {LEAST_TO_SHOW}.",
}
LIMIT_COLUMNS = [
    "measure",
    "unit",
    "sex",
    "age_group",
    "n",
    "lower",
    "mean",
    "upper",
    "sd",
    "scale",
    "uncertain",
]


def count_text(content: Shareable, count: float) -> str:
    if pd.isna(count):
        return f"<{LEAST_TO_SHOW}"
    return f"≈{count:,.0f}" if content.is_rounded and count else f"{count:,.0f}"


def key_for(rows: list[list[str]], *sentences: str) -> str:
    """The sentences, and then the meaning of each mark that the rows use."""
    text = " ".join(cell for row in rows for cell in row)
    return " ".join(filter(None, [*sentences, *(meaning for mark, meaning in MARKS.items() if mark in text)]))


def simple_table(
    name: str, caption: str, head: list[str], rows: list[list[str]], key: str = "", **more: Any
) -> Table:
    return Table(name, caption, [head], rows, key_for(rows, key), **more)


def interval(row: Row, low: str, high: str, spread: float) -> str:
    return f"{number(row[low], spread)} to {number(row[high], spread)}"


def with_confidence(row: Row, name: str, spread: float) -> str:
    if pd.isna(row[name]):
        return NONE
    return f"{number(row[name], spread)} ({interval(row, f'{name}_ci_low', f'{name}_ci_high', spread)})"


def mean_and_sd(mean: float, sd: float) -> str:
    decimals = 1 if sd >= 1 else 2
    return f"{mean:z.{decimals}f} ({sd:.{decimals}f})".replace("-", "−")


def with_spread(rows: pd.DataFrame) -> list[Row]:
    """A measure's usual SD decides its decimals, so that they are the same along a row."""
    return list(rows.assign(spread=rows.groupby("measure")["sd"].transform("median")).to_dict("records"))


def age_text(age_group: str) -> str:
    return "All ages" if age_group == "all" else age_group


def row_name(row: Row) -> str:
    return f"{row['segment']} {SEGMENT_NAMES[row['segment']]}" if "segment" in row else label(row["measure"])


def by_age(
    rows: pd.DataFrame,
    name: str,
    caption: str,
    heads: list[str],
    cells_of: Callable[[Row], list[str]],
    key: str,
) -> list[Block]:
    """A line for each measure or segment and sex, and the columns `heads` for each age group."""
    lines: dict[str, dict[str, dict[str, list[str]]]] = {}
    for row in with_spread(rows):
        lines.setdefault(row_name(row), {}).setdefault(row["sex"], {})[row["age_group"]] = cells_of(row)
    groups = sorted(rows["age_group"].unique(), key=lambda group: (len(group.partition("-")[0]), group))
    tables: list[Block] = []
    for part in even_parts(groups, MOST_AGE_GROUPS):
        body = [
            [what, SEXES[sex], *(cell for group in part for cell in by_group.get(group, [NONE] * len(heads)))]
            for what, by_sex in lines.items()
            for sex, by_group in sorted(by_sex.items())
        ]
        ages = [cell for group in part for cell in (age_text(group), *[""] * (len(heads) - 1))]
        head = [
            ["Age (years)", "", *ages],
            ["Segment" if "segment" in rows else "Measure", "Sex", *heads * len(part)],
        ]
        gaps = f"{NONE} Too few people." if any(NONE in line for line in body) else ""
        title = f"{caption}, continued" if tables else caption
        tables.append(Table(name, title, head, body, key_for(body, key, gaps), 2, len(heads), rows))
    return tables


def limits_tables(content: Shareable, limits: pd.DataFrame, name: str, caption: str) -> list[Block]:
    def cells_of(row: Row) -> list[str]:
        lower, mean, upper = (number(row[each], row["spread"]) for each in ("lower", "mean", "upper"))
        people = count_text(content, row["n"]) + ("†" if row["uncertain"] else "")
        return [people, lower, mean, upper + SCALE_MARKS[row["scale"]]]

    key = "Lower and upper bound the 95% prediction interval."
    rows = limits.filter(["segment", *LIMIT_COLUMNS]).assign(n_is_rounded=content.is_rounded)
    return by_age(rows, name, caption, ["n", "lower", "mean", "upper"], cells_of, key)


def shift_tables(content: Shareable, shifts: pd.DataFrame, name: str, caption: str) -> list[Block]:
    def cells_of(row: Row) -> list[str]:
        moved = (number(row[f"{each}_shift"], row["spread"] / FINER) for each in ("lower", "mean", "upper"))
        return [count_text(content, row["n_imputed"]), *moved]

    key = "The value with the n people who have imputed slices, minus the value without them."
    return by_age(shifts, name, caption, ["n", "lower", "mean", "upper"], cells_of, key)


def details_table(limits: pd.DataFrame, name: str, caption: str) -> Table:
    rows, values = [], ["lower", "upper", "p2_5", "p97_5"]
    for row in with_spread(limits):
        spread = row["spread"] / FINER
        cells = [with_confidence(row, each, spread) for each in values]
        about = [label(row["measure"]), SEXES[row["sex"]], age_text(row["age_group"]), row["scale"]]
        rows.append([*about, *cells[:3], number(row["p50"], spread), cells[3]])
    head = [
        "Measure",
        "Sex",
        "Age",
        "Scale",
        "Lower limit",
        "Upper limit",
        "2.5th centile",
        "Median",
        "97.5th centile",
    ]
    key = f"In brackets, 90% confidence intervals. Centiles need {LEAST_TO_TRUST} people."
    columns = [each + ending for each in values for ending in ("", "_ci_low", "_ci_high")]
    data = limits[["measure", "unit", "sex", "age_group", "scale", "p50", *columns]]
    return simple_table(name, caption, head, rows, key, labels=4, data=data)


def description_tables(content: Shareable, described: pd.DataFrame, name: str, caption: str) -> list[Block]:
    cells: dict[str, dict[str, str]] = {}
    people = described[described["what"] == PEOPLE].set_index("group")["n"]
    for row in described.to_dict("records"):
        if pd.notna(row["mean"]):
            text = mean_and_sd(row["mean"], row["sd"])
        else:
            text, share = count_text(content, row["n"]), row["n"] / (people[row["group"]] or 1)
            text += f" ({min(share, 1):.0%})" if row["what"] != PEOPLE and share > 0 else ""
        cells.setdefault(row["what"], {})[row["group"]] = text
    tables: list[Block] = []
    for part in even_parts(list(people.index), MOST_STRATA + 1):
        rows = [
            [label(what), *(by_group.get(group, NONE) for group in part)] for what, by_group in cells.items()
        ]
        head = ["Characteristic", *(SEXES.get(group, group) for group in part)]
        title = f"{caption}, continued" if tables else caption
        tables.append(simple_table(name, title, head, rows, "Number of people, or mean (SD)."))
    return tables


def counts_table(
    content: Shareable, counts: pd.DataFrame, names: list[str], name: str, caption: str, key: str
) -> Table:
    """`names` heads the columns of `counts` that come before `visits`."""
    rows = [[*labels, count_text(content, visits)] for *labels, visits in counts.itertuples(index=False)]
    return simple_table(name, caption, [*names, "Visits"], rows, key, labels=len(names))


def completion_table(content: Shareable) -> Table:
    rows = []
    for row in content.completion.to_dict("records"):
        spread = row["completed_sd"] / 10
        means = [mean_and_sd(row[f"{each}_mean"], row[f"{each}_sd"]) for each in ("acquired", "completed")]
        differences = [number(row["bias"], spread), interval(row, "loa_lower", "loa_upper", spread)]
        differences += [number(row["mean_absolute_difference"], spread), p_value(row["p"])]
        rows.append([label(row["measure"]), count_text(content, row["n"]), *means, *differences])
    head = ["Measure", "n", "Acquired", "Completed", "Mean difference", "Limits of agreement"]
    head += ["Mean absolute difference", "p"]
    key = "Mean (SD) of the people in the ranges who have imputed slices. p is from a paired t test."
    return simple_table(
        "acquired_and_completed",
        "Acquired against completed values",
        head,
        rows,
        key,
        data=content.completion,
    )


def sites_table(content: Shareable, sites: pd.DataFrame, name: str, caption: str) -> Table:
    rows = []
    for row in sites.dropna(subset="difference").to_dict("records"):
        spread = (row["ci_high"] - row["ci_low"]) / 4
        difference = f"{number(row['difference'], spread)} ({interval(row, 'ci_low', 'ci_high', spread)})"
        p = p_value(row["p_adjusted"]) + ("*" if row["p_adjusted"] < SIGNIFICANT_BELOW else "")
        rows.append(
            [
                label(row["measure"]),
                row["site"],
                row["reference"],
                count_text(content, row["n"]),
                difference,
                p,
            ]
        )
    head = ["Measure", "Site", "Compared with", "n", "Difference (95% CI)", "Adjusted p"]
    key = (
        f"Each site of {LEAST_AT_A_SITE} people or more against the largest, adjusted for"
        f" {sites['adjusted_for'].iloc[0] or 'nothing'}. p is corrected for all tests by Holm's method."
        f" * Below {SIGNIFICANT_BELOW}."
    )
    data = sites.drop(columns="p").assign(n_is_rounded=content.is_rounded)
    return simple_table(name, caption, head, rows, key, labels=3, data=data)


def attar_table(content: Shareable) -> Table:
    rows, whole_numbers = [], 10
    for row in content.attar.to_dict("records"):
        ours, theirs = (
            [number(row[prefix + each], whole_numbers) for each in ("lower", "mean", "upper")]
            for prefix in ("", "attar_")
        )
        ours[-1] += SCALE_MARKS[row["scale"]] + ("†" if row["uncertain"] else "")
        rows.append([label(row["measure"]), SEXES[row["sex"]], row["age_group"], *ours, *theirs])
    head = [
        ["Source", "", "", "Here", "", "", "Attar", "", ""],
        ["Measure", "Sex", "Age", *["lower", "mean", "upper"] * 2],
    ]
    key = key_for(rows, "Both are 95% prediction intervals. Attar's are from table 11 of that paper.")
    caption = "Our limits beside those of Attar et al. (2019)"
    return Table("beside_attar", caption, head, rows, key, 3, 3, content.attar)
