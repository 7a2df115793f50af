"""The report's figures, each with a caption that says what it leaves out and why."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from cohort.reports.labels import SEGMENT_NAMES, SEXES, SHORT, label, listed
from cohort.reports.pages import plots
from cohort.reports.pages.blocks import Block, Picture, Text
from cohort.reports.pages.report_tables import count_text
from cohort.reports.statistics.disclosure import Shareable
from cohort.reports.statistics.reference_limits import LEAST_TO_TRUST

COLOURS = {"female": "#d1603d", "male": "#2b6ca3", "all": plots.NEUTRAL}
END_COLOURS = {"both": plots.NEUTRAL, "Base": "#3d8f7d", "Apex": "#c99a2e"}
SEGMENT_ROW_IN = 0.33
TOO_FEW_FOR_CURVES = f"a curve needs {LEAST_TO_TRUST} people whose values vary"
TOO_FEW_FOR_BARS = "a histogram needs three quarters of its people in bars of 5 or more"


def sexes_of(content: Shareable) -> list[str]:
    return ["all"] if "sex" in content.pooled else ["female", "male"]


def omissions(content: Shareable, drawn: pd.DataFrame, key: str, names: dict[object, str], why: str) -> str:
    """A sentence on each sex that lacks some of the panels, which `names` lists by their value of `key`."""
    gaps = []
    for sex in sexes_of(content):
        present = set(drawn[key][drawn["sex"] == sex])
        if absent := [name for value, name in names.items() if value not in present]:
            gaps.append(SEXES[sex].lower() + (f" for {listed(absent)}" if present else ""))
    return f" Not drawn, as {why}: {'; '.join(gaps)}." if gaps else ""


def short_names(measures: Iterable[str]) -> dict[object, str]:
    return {name: SHORT[name] for name in measures}


def add_sex_key(figure: Figure, drawn: pd.DataFrame) -> None:
    plots.add_key(figure, {SEXES[sex]: COLOURS[sex] for sex in sorted(drawn["sex"].unique())})


def age_curves(content: Shareable, curves: pd.DataFrame, measures: list[str], name: str) -> Block:
    if curves.empty:
        why = "ages are unknown" if "age" in content.pooled else f"{TOO_FEW_FOR_CURVES}, of one sex"
        return Text(f"There are no curves over age, as {why}.", "note")
    drawn = [each for each in measures if (curves["measure"] == each).any()]
    figure, axes = plots.panels(len(drawn))
    for each, measure in zip(axes, drawn, strict=True):
        for sex, rows in curves[curves["measure"] == measure].groupby("sex"):
            colour, age = COLOURS[str(sex)], rows["age_years"]
            each.fill_between(age, rows["p25"], rows["p75"], color=colour, alpha=0.18, linewidth=0)
            each.plot(age, rows["p50"], color=colour, marker="o" if len(rows) == 1 else "")
            each.plot(
                age, rows[["p2_5", "p97_5"]], "--" if len(rows) > 1 else "_", color=colour, linewidth=0.9
            )
        plots.name_panel(each, label(measure), "Age (years)", "")
    add_sex_key(figure, curves)
    caption = (
        "Smooth centiles over age: the median, the middle half (shaded), and the 2.5th and 97.5th (dashed)."
    )
    return Picture(
        name,
        caption + omissions(content, curves, "measure", short_names(measures), TOO_FEW_FOR_CURVES),
        figure,
    )


def draw_histograms(axes: Axes, bars: pd.DataFrame) -> None:
    for sex, own in bars.groupby("sex"):
        plots.draw_bars(axes, own.assign(people=100 * own["people"] / own["people"].sum()), COLOURS[str(sex)])


def distributions(content: Shareable, measures: list[str], title: str, name: str) -> Block:
    bars = content.histograms[content.histograms["measure"].isin(measures)]
    if bars.empty:
        return Text(f"{title}: not drawn, as {TOO_FEW_FOR_BARS}.", "note")
    figure, axes = plots.panels(bars["measure"].nunique())
    for each, (measure, both) in zip(axes, bars.groupby("measure", sort=False), strict=True):
        draw_histograms(each, both)
        plots.name_panel(each, label(str(measure)), "", "People (%)")
    add_sex_key(figure, bars)
    caption = f"{title}. Bars of under 5 people are left out, and the others are rounded to 5."
    return Picture(
        name, caption + omissions(content, bars, "measure", short_names(measures), TOO_FEW_FOR_BARS), figure
    )


def segment_distributions(content: Shareable, measure: str) -> Block:
    bars = content.segment_histograms[content.segment_histograms["measure"] == measure]
    if bars.empty:
        return Text(f"{SHORT[measure]} by segment: not drawn, as {TOO_FEW_FOR_BARS}.", "note")
    segments = sorted(bars["segment"].unique())
    figure, (axes,) = plots.panels(1, size_in=(5.5, 1 + SEGMENT_ROW_IN * len(segments)))
    figure.subplots_adjust(left=0.29)
    shares = bars["people"] / bars.groupby(["segment", "sex"])["people"].transform("sum")
    heights = 0.9 * shares / shares.groupby(bars["segment"]).transform("max")
    for row, segment in enumerate(segments):
        for sex, own in bars.assign(people=heights)[bars["segment"] == segment].groupby("sex"):
            plots.draw_bars(axes, own, COLOURS[str(sex)], floor=-row)
    axes.set_yticks(-np.arange(len(segments)), [f"{each} {SEGMENT_NAMES[each]}" for each in segments])
    axes.locator_params("x", nbins=8)
    axes.grid(linewidth=0.4)
    axes.set_axisbelow(True)
    plots.name_panel(axes, "", label(measure), "")
    add_sex_key(figure, bars)
    measured = content.regional["segment"][content.regional["measure"] == measure].unique()
    names: dict[object, str] = {segment: f"segment {segment}" for segment in sorted(measured)}
    caption = f"{label(measure)} in each AHA segment that the slices show, as histograms of equal height."
    caption += " Bars of under 5 people are left out."
    return Picture(
        f"segments_{measure}", caption + omissions(content, bars, "segment", names, TOO_FEW_FOR_BARS), figure
    )


def bulls_eyes(content: Shareable, regional: pd.DataFrame, name: str) -> Picture:
    """A row for each measure, and a column for each sex."""
    keys = ["measure", "sex", "segment"]
    sums = regional.assign(total=regional["n"] * regional["mean"]).groupby(keys)[["n", "total"]].sum()
    means = sums["total"] / sums["n"]
    measures, sexes = regional["measure"].unique(), sorted(regional["sex"].unique())
    figure = Figure((2.55 * len(sexes) + 0.6, 2.55 * len(measures)))
    layout = {
        "left": 0,
        "right": 1 - 0.45 / figure.get_figwidth(),
        "bottom": 0.005,
        "wspace": 0.05,
        "hspace": 0.1,
    }
    layout["top"] = 1 - 0.22 / figure.get_figheight()
    grid = figure.subplots(
        len(measures), len(sexes) + 1, squeeze=False, width_ratios=[*[20] * len(sexes), 1], gridspec_kw=layout
    )
    for (*axes, bar), measure in zip(grid, measures, strict=True):
        own = means.loc[measure]
        scale = Normalize(own.min(), own.max())
        for each, sex in zip(axes, sexes, strict=True):
            plots.draw_bulls_eye(each, own.get(sex, pd.Series()).to_dict(), scale)
            each.set_title(
                f"{label(measure)}, {SEXES[sex].lower()}", fontsize=plots.FONT_PT, weight="bold", pad=3
            )
        figure.colorbar(ScalarMappable(scale, "viridis"), bar).ax.tick_params(labelsize=plots.FONT_PT)
    caption = (
        "Means over the age groups shown. From the rim inwards the rings are basal, mid and apical, and the apex"
        " is in the middle. The apical ring's walls are anterior, septal, inferior and lateral. A segment is grey"
        " where under 5 people had a slice through it."
    )
    why = "no age group has 5 people"
    return Picture(
        name, caption + omissions(content, regional, "measure", short_names(measures), why), figure
    )


def coverage_bars(content: Shareable) -> list[Block]:
    """Bars are drawn from the counts as published, so a hidden count has none."""
    rows = content.coverage[content.coverage["end"] != ""]
    if not (heights := rows["visits"].fillna(0)).any():
        return []
    figure, (axes,) = plots.panels(1, size_in=(5.5, 2.5))
    figure.subplots_adjust(left=0.35, top=0.98)
    bars = axes.barh(rows["what"], heights, color=rows["end"].map(END_COLOURS))
    axes.bar_label(bars, [count_text(content, n) for n in rows["visits"]], padding=3, fontsize=plots.FONT_PT)
    axes.set_xlim(0, 1.2 * heights.max())
    axes.set_xlabel("Visits", fontsize=plots.FONT_PT)
    axes.invert_yaxis()
    return [Picture("coverage", "Stacks that stop short of the base or the apex.", figure)]


def completion_agreement(content: Shareable) -> Picture:
    figure, axes = plots.panels(len(content.completion))
    for each, row in zip(axes, content.completion.to_dict("records"), strict=True):
        groups = content.completion_groups[content.completion_groups["measure"] == row["measure"]]
        each.errorbar(
            groups["mean"],
            groups["difference"],
            groups["sd"],
            fmt="o",
            color=plots.NEUTRAL,
            markersize=3,
            lw=1,
        )
        plots.draw_agreement_lines(each, row["bias"], row["loa_lower"], row["loa_upper"])
        plots.name_panel(each, label(row["measure"]), "Mean of the two", "Difference")
    caption = (
        "Bland–Altman plots of completed minus acquired values, with the mean difference and the 95% limits of"
        " agreement (dashed). Each point is the mean of 5 or more people of similar value, with their standard"
        " deviation: none is an individual."
    )
    return Picture("acquired_and_completed", caption, figure)
