"""`cohort report`: one HTML file, made only of what may be shared."""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from cohort.reports.labels import FAMILIES, label
from cohort.reports.pages import plots
from cohort.reports.pages.rendering import render, write_bytes, write_figures
from cohort.reports.statistics.disclosure import Shareable
from cohort.reports.statistics.selection import ACCEPTED, INCLUDED, TOTAL

LIBRARIES = ("numpy", "pandas", "scipy", "statsmodels")


def strata_of(content: Shareable) -> dict[str, str]:
    """Each stratum with the ending of its figures' names: a number, as a user's text decides no path."""
    strata = sorted(content.limits["stratum"].unique())
    return {stratum: "" if stratum == "all" else f"_stratum{n}" for n, stratum in enumerate(strata, 1)}


def rows_of(table: pd.DataFrame, measures: list[str]) -> pd.DataFrame:
    return table[table["measure"].isin(measures)]


def figures_of(content: Shareable) -> Iterator[tuple[str, Figure]]:
    if len(content.coverage):
        yield "coverage", plots.coverage_bars(content.coverage)
    for family, (_, measures) in FAMILIES.items():
        if len(bars := rows_of(content.histograms, measures)) and family in ("global", "further"):
            yield f"distributions_{family}", plots.distributions(bars)
    for stratum, ending in strata_of(content).items():
        curves = content.curves[content.curves["stratum"] == stratum]
        for family, (_, measures) in FAMILIES.items():
            # Every family of every stratum would be too much to draw or to read.
            if len(rows := rows_of(curves, measures)) and (family == "global" or not ending):
                yield f"age_curves_{family}{ending}", plots.age_curves(rows)
        if len(rows := content.regional[content.regional["stratum"] == stratum]):
            yield f"bulls_eyes{ending}", plots.bulls_eyes(rows)


def grid(rows: pd.DataFrame, keys: list[str]) -> dict[str, Any]:
    """A line for each of `keys` and sex, and a cell for each age group."""
    lines: dict[tuple[Any, ...], dict[str, Any]] = {}
    spread = rows.groupby("measure")["sd"].transform("median")
    for row in rows.assign(spread=spread).to_dict("records"):
        lines.setdefault((*(row[key] for key in keys), row["sex"]), {})[row["age_group"]] = row
    place = {key: n for n, key in enumerate(dict.fromkeys(line[:-1] for line in lines))}
    return {
        "age_groups": sorted(rows["age_group"].unique(), key=lambda group: int(group.partition("-")[0])),
        "lines": dict(sorted(lines.items(), key=lambda line: (place[line[0][:-1]], line[0][-1]))),
    }


def section_of(content: Shareable, stratum: str, ending: str) -> dict[str, Any]:
    limits, regional, imputation = (
        table[table["stratum"] == stratum] for table in (content.limits, content.regional, content.imputation)
    )
    cell = ["measure", "sex", "age_group"]
    return {
        "stratum": stratum,
        "ending": ending,
        "families": {
            family: grid(rows, ["measure"]) | {"title": title}
            for family, (title, measures) in FAMILIES.items()
            if len(rows := rows_of(limits, measures))
        },
        "regional": {
            label(str(name)): grid(rows, ["segment"])
            for name, rows in regional.groupby("measure", sort=False)
        },
        "imputation": grid(imputation.merge(limits[[*cell, "sd"]], on=cell), ["measure"]),
    }


def write_report(content: Shareable, path: Path, stamp: str) -> None:
    page = render(
        "report.html",
        stamp=stamp,
        content=content,
        totals=(TOTAL, INCLUDED),
        accepted=ACCEPTED,
        is_rounded=content.flow["visits"].str.contains("≈").any(),
        sections=[section_of(content, *stratum) for stratum in strata_of(content).items()],
        figures=write_figures(figures_of(content), path),
        release=version("cmr-cohort"),
        libraries={name: version(name) for name in LIBRARIES},
    )
    write_bytes(path, page.encode())
