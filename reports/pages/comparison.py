"""`cohort compare`'s page, figures and CSV files."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cohort.reports.labels import FAMILIES, label, number, p_value
from cohort.reports.pages import plots
from cohort.reports.pages.blocks import Block, Picture, Section, Table, Text
from cohort.reports.pages.rendering import Page, as_csv, write_page
from cohort.reports.pages.report_tables import FINER, Row, interval, simple_table, with_confidence
from cohort.reports.statistics.agreement import Comparison
from cohort.reports.statistics.scales import Values

SIDES = {"first": "#3d8f7d", "second": "#8a5fa8"}
MOST_QUANTILES = 200
MOST_PAIRS_SHOWN = 15
CORRELATION = 0  # The spread that gives three decimals.


def bland_altman(axes: Axes, row: Row, first: Values, second: Values) -> None:
    alpha = float(np.clip(20 / np.sqrt(len(first)), 0.08, 0.8))
    axes.plot(
        (first + second) / 2, second - first, ".", color=plots.NEUTRAL, alpha=alpha, mew=0, rasterized=True
    )
    plots.draw_agreement_lines(axes, row["bias"], row["loa_lower"], row["loa_upper"])
    plots.name_panel(axes, label(row["measure"]), "Mean of the two", "Second − first")


def quantile_quantile(axes: Axes, row: Row, first: Values, second: Values) -> None:
    count = min(len(first), len(second), MOST_QUANTILES)
    shares = (np.arange(count) + 0.5) / count
    axes.plot(np.quantile(first, shares), np.quantile(second, shares), ".", color=plots.NEUTRAL, markersize=4)
    axes.axline((float(first.mean()),) * 2, slope=1, color=plots.ACCENT, linewidth=1)
    plots.name_panel(axes, label(row["measure"]), "First", "Second")


def overlaid(axes: Axes, row: Row, first: Values, second: Values) -> None:
    edges = np.histogram_bin_edges(np.concatenate([first, second]), "doane")
    for sample, colour in zip((first, second), SIDES.values(), strict=True):
        axes.stairs(
            100 * np.histogram(sample, edges)[0] / len(sample), edges, fill=True, color=colour, alpha=0.5
        )
    plots.name_panel(axes, label(row["measure"]), "", "Visits (%)")


def pictures(
    comparison: Comparison, draw: Callable[[Axes, Row, Values, Values], None], name: str, caption: str
) -> list[Block]:
    """A figure for each family of measures, so that each fits a page."""
    blocks: list[Block] = []
    for family, (title, measures) in FAMILIES.items():
        if rows := comparison.table[comparison.table["measure"].isin(measures)].to_dict("records"):
            figure, axes = plots.panels(len(rows))
            for each, row in zip(axes, rows, strict=True):
                draw(each, row, *comparison.samples[row["measure"]])
            if draw is overlaid:
                plots.add_key(figure, SIDES)
            blocks.append(Picture(f"{name}_{family}" if blocks else name, f"{title}: {caption}", figure))
    return blocks


def spread_of(comparison: Comparison, measure: str) -> float:
    return float(comparison.samples[measure][0].std()) / FINER


def agreement_table(comparison: Comparison) -> Table:
    rows = []
    for row in comparison.table.to_dict("records"):
        spread = spread_of(comparison, row["measure"])
        differences = [with_confidence(row, "bias", spread), interval(row, "loa_lower", "loa_upper", spread)]
        correlations = [number(row[name], CORRELATION) for name in ("pearson_r", "icc")]
        rows.append([label(row["measure"]), f"{row['n']:,}", *differences, *correlations])
    head = ["Measure", "Pairs", "Bias (95% CI)", "Limits of agreement", "Pearson's r", "ICC"]
    key = "Bias is the mean of the second minus the first; its limits lie 1.96 SD either side. The ICC is ICC(2,1)."
    return simple_table("agreement", "Agreement within pairs", head, rows, key, data=comparison.table)


def samples_table(comparison: Comparison) -> Table:
    rows = []
    for row in comparison.table.to_dict("records"):
        sizes = [f"{row[f'n_{side}']:,}" for side in SIDES]
        means = [number(row[f"mean_{side}"], spread_of(comparison, row["measure"])) for side in SIDES]
        rows.append(
            [label(row["measure"]), *sizes, *means, number(row["ks_d"], CORRELATION), p_value(row["ks_p"])]
        )
    head = ["Measure", "n, first", "n, second", "Mean, first", "Mean, second", "K-S D", "K-S p"]
    return simple_table("distributions", "The two distributions", head, rows, data=comparison.table)


def disagreements_table(comparison: Comparison) -> Table:
    """Each pair once, under the measure in which it is furthest out."""
    pairs = comparison.disagreements.sort_values("sds_from_bias", key=abs, ascending=False)
    pairs = pairs.drop_duplicates(["subject_id", "first_visit"]).head(MOST_PAIRS_SHOWN)
    rows = []
    for row in pairs.to_dict("records"):
        visits = dict.fromkeys(str(row[f"{side}_visit"]) for side in SIDES if pd.notna(row[f"{side}_visit"]))
        values = [number(row[name], spread_of(comparison, row["measure"])) for name in (*SIDES, "difference")]
        about = [row["subject_id"], " and ".join(visits) or "–", label(row["measure"])]
        rows.append([*about, *values, number(row["sds_from_bias"], 1)])
    head = ["ID", "Visit", "Measure", "First", "Second", "Difference", "SD from the bias"]
    key = "disagreements.csv has the 20 largest differences of each measure."
    return simple_table("worst_pairs", "The pairs that disagree most", head, rows, key, labels=3, data=pairs)


def write_comparison(comparison: Comparison, names: Sequence[str], acquired: bool, folder: Path) -> None:
    about = f"First: {names[0]}. Second: {names[1]}. Differences are the second minus the first."
    opening: list[Block] = [
        Text(about + " Values are from acquired slices alone." * acquired),
        Text(
            "This page shows individuals' IDs and values: check your data agreement before sharing it.",
            "warning",
        ),
        *(Text(f"{message}.", "note") for message in comparison.messages),
    ]
    sections = []
    if comparison.is_paired:
        caption = "Bland–Altman plots, with the bias and the limits of agreement (dashed)."
        agreement = [
            agreement_table(comparison),
            *pictures(comparison, bland_altman, "bland_altman", caption),
        ]
        sections.append(Section("agreement", "Agreement", agreement))
        sections.append(Section("disagreements", "Disagreements", [disagreements_table(comparison)]))
    samples: list[Block] = [samples_table(comparison)]
    samples += pictures(
        comparison, quantile_quantile, "quantile_quantile", "Q–Q plots, with the line of identity."
    )
    samples += pictures(comparison, overlaid, "distributions", "the two distributions.")
    page = Page(
        "Agreement between two tables",
        opening,
        [*sections, Section("distributions", "Distributions", samples)],
    )
    worst = as_csv(comparison.disagreements) if comparison.is_paired else None
    write_page(
        page,
        folder / "comparison.html",
        {"comparison.csv": as_csv(comparison.table), "disagreements.csv": worst},
    )
