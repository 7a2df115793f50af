"""`cohort compare`'s figures and page."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from cohort.reports.labels import label
from cohort.reports.pages.plots import NEUTRAL, add_key, panels
from cohort.reports.pages.rendering import render, write_bytes, write_figures
from cohort.reports.statistics.agreement import Comparison

SIDES = {"first": "#3d8f7d", "second": "#8a5fa8"}
MOST_QUANTILES = 200


def bland_altman(comparison: Comparison) -> Figure:
    figure, axes = panels(len(comparison.samples))
    for each, row in zip(axes, comparison.table.to_dict("records"), strict=True):
        first, second = comparison.samples[row["measure"]]
        alpha = float(np.clip(20 / np.sqrt(len(first)), 0.08, 0.8))
        each.plot(
            (first + second) / 2, second - first, ".", color=NEUTRAL, alpha=alpha, mew=0, rasterized=True
        )
        for name, style in (("bias", "-"), ("loa_lower", "--"), ("loa_upper", "--")):
            each.axhline(row[name], color="#b3402a", linestyle=style, linewidth=1)
        each.set(xlabel=f"Mean {label(row['measure'])}", ylabel="Second − first")
    return figure


def quantile_quantile(comparison: Comparison) -> Figure:
    figure, axes = panels(len(comparison.samples))
    for each, (name, (first, second)) in zip(axes, comparison.samples.items(), strict=True):
        count = min(len(first), len(second), MOST_QUANTILES)
        shares = (np.arange(count) + 0.5) / count
        each.plot(np.quantile(first, shares), np.quantile(second, shares), ".", color=NEUTRAL, markersize=4)
        each.axline((float(first.mean()),) * 2, slope=1, color="#b3402a", linewidth=1)
        each.set(xlabel=f"{label(name)}, first", ylabel="Second")
    return figure


def overlaid(comparison: Comparison) -> Figure:
    figure, axes = panels(len(comparison.samples))
    for each, (name, samples) in zip(axes, comparison.samples.items(), strict=True):
        edges = np.histogram_bin_edges(np.concatenate(samples), "doane")
        for sample, colour in zip(samples, SIDES.values(), strict=True):
            shares = 100 * np.histogram(sample, edges)[0] / len(sample)
            each.stairs(shares, edges, fill=True, color=colour, alpha=0.5)
        each.set(xlabel=label(name), ylabel="Visits (%)")
    add_key(figure, SIDES)
    return figure


def figures_of(comparison: Comparison) -> Iterator[tuple[str, Figure]]:
    if comparison.is_paired:
        yield "bland_altman", bland_altman(comparison)
    yield "quantile_quantile", quantile_quantile(comparison)
    yield "distributions", overlaid(comparison)


def write_comparison(comparison: Comparison, names: tuple[str, str], folder: Path) -> None:
    page = folder / "comparison.html"
    rows = comparison.table.assign(spread=[first.std() / 20 for first, _ in comparison.samples.values()])
    figures = write_figures(figures_of(comparison), page)
    html = render(
        page.name, comparison=comparison, names=names, rows=rows.to_dict("records"), figures=figures
    )
    write_bytes(page, html.encode())
    write_bytes(page.with_suffix(".csv"), comparison.table.to_csv(index=False).encode("utf-8-sig"))
