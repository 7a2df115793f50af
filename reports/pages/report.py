"""`cohort report`: one HTML file, made only of what may be shared."""

from importlib.metadata import version
from pathlib import Path

import pandas as pd

from cohort.reports.labels import ATRIAL, FAMILIES, SHORT, VENTRICULAR, label, listed
from cohort.reports.pages import report_figures as figures
from cohort.reports.pages import report_tables as tables
from cohort.reports.pages.blocks import Block, Folded, Section, Text
from cohort.reports.pages.methods import all_visits, in_words, is_ours, methods, people_in_ranges
from cohort.reports.pages.rendering import Page, write_page
from cohort.reports.statistics.description import PEOPLE
from cohort.reports.statistics.disclosure import Shareable
from cohort.reports.statistics.selection import ALL
from cohort.reports.statistics.sites import LEAST_AT_A_SITE, SIGNIFICANT_BELOW
from cohort.storage.own_files import NotOursError, OwnFiles
from cohort.storage.tables.range_columns import MEASURES

HEAD_BYTES = 1000  # The stamp lies within these.
CONVENTIONS = (
    "Expect some difference from the method alone. Attar et al. measured 20,000 UK Biobank participants, ill or"
    " well, from a 3D shape model that leaves papillary muscles and trabeculae out of the wall. Tools differ most in"
    " where they end the ventricles at the base and how they trace the right ventricle, and that moves volumes and"
    " mass. Their limits are all on the normal scale, while ours are on the scale that suits each measure."
    " So don't judge values from one tool by the other's limits."
)


def differing_sites(content: Shareable) -> pd.DataFrame:
    return content.sites[content.sites["p_adjusted"] < SIGNIFICANT_BELOW]


def verdict_on_sites(content: Shareable) -> str:
    sentences = []
    for factor, tested in content.sites.dropna(subset="p").groupby("factor", sort=False):
        names = [SHORT[name] for name in tested["measure"][tested["p_adjusted"] < SIGNIFICANT_BELOW].unique()]
        found = f"After adjustment, {factor}s differ in {listed(names)}."
        sentences.append(found if names else f"No difference between {factor}s was found.")
    return " ".join(sentences)


def opening(content: Shareable) -> list[Block]:
    measures, blocks = set(content.limits["measure"]), list[Block]()
    if content.is_synthetic:
        warning = "Synthetic data: these hearts are computer-drawn phantoms, and their sex, age and size are made up."
        blocks.append(Text(f"{warning} No figure here says anything about real people.", "warning"))
    chambers = [name for name, own in (("ventricles", VENTRICULAR), ("atria", ATRIAL)) if measures & set(own)]
    what = "the heart" + (f"'s {listed(chambers)}" if chambers else "")
    people, visits = (in_words(content, count) for count in (people_in_ranges(content), all_visits(content)))
    whom = "visits" if content.is_by_visit else "phantoms" if content.is_synthetic else "people"
    summary = f"The size and function of {what}, measured by cardiac magnetic resonance imaging (MRI)"
    summary += f" in {people} {whom}, out of {visits} visits. "
    if where := content.options.where:
        summary += f"They are those who meet “{where}”."
    else:
        summary += (
            "No healthy subset was chosen, so the limits describe the ill too: they are not normal ranges."
        )
    if content.pooled:
        together = listed([{"sex": "both sexes", "age": "all ages"}[each] for each in content.pooled])
        summary += f" The limits are for {together} together, for want of {listed(content.pooled)}."
    blocks.append(Text(f"{summary} {verdict_on_sites(content)}".strip()))
    main = content.by_sex[content.by_sex["what"].isin([PEOPLE, "age_years", *MEASURES])]
    if main["mean"].notna().any():
        blocks += tables.description_tables(content, main, "main_results", "Main results")
    privacy = (
        "This page holds no IDs and no individual's values. Whatever rests on fewer than 5 people is hidden."
    )
    rounding = " So that it can't be worked out, counts marked ≈ or “about” are rounded to 5 and may be a few more out."
    return [*blocks, Text(privacy + rounding * content.is_rounded, "note")]


def people_section(content: Shareable) -> Section:
    by = f", by {listed(content.options.by)}" if content.options.by else ""
    blocks = tables.description_tables(
        content, content.table_1, "table_1", f"Table 1. The people in the ranges{by}"
    )
    key = "A visit is counted at the first step that leaves it out."
    blocks.append(tables.counts_table(content, content.flow, ["Step"], "exclusions", "Exclusions", key))
    if len(content.causes):
        caption = "Why visits were flagged or failed"
        key = "Among all visits, reviewed or not. A visit is counted under each of its causes."
        blocks.append(
            tables.counts_table(content, content.causes, ["Status", "Cause"], "causes", caption, key)
        )
    if (corrected := content.corrected["visits"].iloc[0]) != 0:
        how = "corrected by a reviewer or measured from given masks"
        blocks.append(Text(f"Of all the visits, {in_words(content, corrected)} were {how}."))
    return Section("flow", "People and exclusions", blocks)


def strata_of(content: Shareable) -> list[tuple[str, str, str]]:
    """Each stratum, with the ending of its captions and of its files' names: a user's text decides no path."""
    strata = sorted(content.limits["stratum"].unique())
    return [
        (name, *(("", "") if name == ALL else (f": {name}", f"_stratum{n}")))
        for n, name in enumerate(strata, 1)
    ]


def rows_of(table: pd.DataFrame, stratum: str, measures: list[str] | None = None) -> pd.DataFrame:
    rows = table[table["stratum"] == stratum]
    return rows if measures is None else rows[rows["measure"].isin(measures)]


def limits_section(content: Shareable) -> Section:
    blocks: list[Block] = []
    for stratum, of_stratum, ending in strata_of(content):
        blocks += [Text(stratum, "heading")] if ending else []
        for family, (title, measures) in FAMILIES.items():
            if (limits := rows_of(content.limits, stratum, measures)).empty:
                continue
            blocks += tables.limits_tables(
                content, limits, f"limits_{family}{ending}", f"{title}{of_stratum}"
            )
            details = tables.details_table(
                limits, f"centiles_{family}{ending}", f"{title}{of_stratum}, in detail"
            )
            blocks.append(Folded("Empirical centiles and confidence intervals", [details]))
            # Every family of every stratum would be too much to draw or to read.
            if family == "global" or not ending:
                curves, shown = rows_of(content.curves, stratum, measures), list(limits["measure"].unique())
                blocks.append(figures.age_curves(content, curves, shown, f"age_curves_{family}{ending}"))
    if len(content.curves) and content.options.by:
        blocks.append(
            Text("With strata, only the ventricles' curves are drawn; centile_curves has all.", "note")
        )
    nothing = Text("No sex and age group has 5 people, so there are no limits to show.")
    return Section("limits", "Limits and age curves", blocks or [nothing])


def distributions_section(content: Shareable) -> Section:
    blocks, shown = [], set(content.limits["measure"])
    for family in ("global", "atria", "further"):
        title, measures = FAMILIES[family]
        if measures := [name for name in measures if name in shown]:
            blocks.append(figures.distributions(content, measures, title, f"distributions_{family}"))
    return Section("distributions", "Distributions", blocks)


def segments_section(content: Shareable) -> Section:
    blocks: list[Block] = []
    for stratum, of_stratum, ending in strata_of(content):
        if (regional := rows_of(content.regional, stratum)).empty:
            continue
        blocks += [Text(stratum, "heading")] if ending else []
        blocks.append(figures.bulls_eyes(content, regional, f"bulls_eyes{ending}"))
        for name, rows in regional.groupby("measure", sort=False):
            caption = f"{label(str(name))} by AHA segment{of_stratum}"
            blocks.append(
                Folded(caption, tables.limits_tables(content, rows, f"limits_{name}{ending}", caption))
            )
    for name in content.regional["measure"].unique():
        summary = f"{SHORT[name]}: its distribution in each segment"
        blocks.append(Folded(summary, [figures.segment_distributions(content, name)]))
    return Section("segments", "Wall segments", blocks)


def coverage_section(content: Shareable) -> Section:
    blocks: list[Block] = []
    if len(content.coverage):
        counts, caption = content.coverage[["what", "visits"]], "Coverage of the left ventricle by the slices"
        blocks.append(
            tables.counts_table(content, counts, ["Stack"], "coverage", caption, "Among all visits.")
        )
        blocks += figures.coverage_bars(content)
    if len(content.completion):
        blocks += [tables.completion_table(content), figures.completion_agreement(content)]
    elif blocks and is_ours(content):
        blocks.append(
            Text("Acquired and completed values aren't compared: that needs 5 completed stacks.", "note")
        )
    cell = ["stratum", "measure", "sex", "age_group"]
    shifts = content.imputation.merge(content.limits[[*cell, "sd"]], on=cell)
    for stratum, of_stratum, ending in strata_of(content):
        if len(rows := rows_of(shifts, stratum)):
            caption = f"How far imputed visits move each limit{of_stratum}"
            blocks.append(Folded(caption, tables.shift_tables(content, rows, f"imputation{ending}", caption)))
    return Section("coverage", "Coverage and completion", blocks)


def sites_section(content: Shareable) -> Section:
    tested, blocks = content.sites.dropna(subset="p"), list[Block]()
    if len(tested):
        blocks.append(Text(verdict_on_sites(content)))
    if len(differing := differing_sites(content)):
        advice = "A difference may come from the machine or from the people. Adjust for it, or give ranges by site."
        blocks += [
            tables.sites_table(content, differing, "site_differences", "Differences found"),
            Text(advice),
        ]
    for factor in ("scanner", "centre"):
        if (rows := content.sites[content.sites["factor"] == factor])["p"].notna().any():
            caption = f"All comparisons between {factor}s"
            blocks.append(Folded(caption, [tables.sites_table(content, rows, f"{factor}_effects", caption)]))
        else:
            need = f"two with {LEAST_AT_A_SITE} people each, of overlapping sex and age"
            blocks.append(Text(f"{factor.capitalize()}s weren't compared: that needs {need}.", "note"))
    return Section("sites", "Scanners and centres", blocks)


def published_section(content: Shareable) -> Section:
    blocks: list[Block] = [tables.attar_table(content), Text(CONVENTIONS)] if len(content.attar) else []
    need = "ventricular volumes or mass, by sex, in the age groups 45-54, 55-64 or 65-74"
    return Section(
        "published", "Published limits", blocks or [Text(f"Setting ours beside them needs {need}.", "note")]
    )


def page_of(content: Shareable, stamp: str) -> Page:
    parts = (people_section, limits_section, distributions_section, segments_section, coverage_section)
    sections = [part(content) for part in (*parts, sites_section, published_section)]
    sections.append(Section("methods", "Methods", methods(content)))
    title = f"{'Reference ranges' if content.options.where else 'Population distribution'} of cardiac MRI measures"
    title += " (synthetic data)" if content.is_synthetic else ""
    return Page(title, opening(content), [section for section in sections if section.blocks], stamp)


def write_report(content: Shareable, path: Path, only_if_changed: bool = False) -> None:
    """Raises `NotOursError` rather than replace a file that isn't ours as we left it."""
    stamp = f"{version('cmr-cohort')} {content.digest()}"
    if only_if_changed:
        with path.open("rb") as file:
            if stamp.encode() in file.read(HEAD_BYTES):
                return
    if foreign := OwnFiles(path.parent).foreign([path.name]):  # Now, rather than after all the drawing.
        raise NotOursError(foreign)
    write_page(page_of(content, stamp), path, {})
