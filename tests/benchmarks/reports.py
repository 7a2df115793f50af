"""Ranges, report, wide covariates and site effects, on simulated cohorts. Exits 1 if a target is missed."""

import argparse
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np

from cohort.storage.tables.range_columns import RAW
from tests.benchmarks.timing import timed
from tests.figures import Figure, report
from tests.reports.statistics.test_sites import confounded, site_effects
from tests.simulation import simulate, with_acquisition, write_out

VISITS, WIDE_COLUMNS = 40_000, 12_000
SITE_PEOPLE, NULL_COHORTS, SHIFTED_COHORTS = 5000, 200, 20


def processor_time(*arguments):
    """The command's seconds on a processor, which other work on the machine doesn't add to, and its peak GB."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    _, peak_gb = timed(*arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, peak_gb


def full_out(root, visits):
    """With every measure that a run can give."""
    frame, rng = with_acquisition(simulate(visits, troubled=0.06)), np.random.default_rng(1)
    for column in (each for each in RAW if each.name not in frame):
        values = 0.3 * column.possible[1] * rng.lognormal(0, 0.15, visits)
        frame[column.name] = np.where(frame["status"] == "failed", np.nan, values)
    return write_out(root, frame)


def times(folder):
    out, covariates = full_out(folder / "small", VISITS)
    ranges_s, _ = processor_time("ranges", out, "--covariates", covariates)
    report_s, _ = processor_time("report", out)
    yield Figure("cohort ranges, s", ranges_s, "<=", 10)
    yield Figure("cohort report, s", report_s, "<=", 30)
    yield Figure("report.html, MB", (out / "report.html").stat().st_size / 1e6, "<=", 10)
    out, covariates = full_out(folder / "large", 10 * VISITS)
    large_s, large_gb = processor_time("ranges", out, "--covariates", covariates)
    yield Figure(f"Ten times the visits (in {large_gb:.1f} GB), over that", large_s / ranges_s, "<=", 12)


def wide(folder):
    """A UK Biobank extract, half of whose cells are empty."""
    frame, rng = simulate(VISITS), np.random.default_rng(0)
    frame[["subject_id", "visit", "lv_edv_ml"]].to_parquet(folder / "indices.parquet")
    cells = rng.choice(["", "", "", "1", "-3", "27.52"], (50, WIDE_COLUMNS))
    others = [",".join(row) for row in cells]
    with (folder / "wide.csv").open("w") as file:
        print(
            "eid,31-0.0,21003-2.0", *(f"{100_000 + n}-2.0" for n in range(WIDE_COLUMNS)), sep=",", file=file
        )
        for row in frame.itertuples():
            print(row.subject_id, row.sex, row.age_years, others[row.Index % len(others)], sep=",", file=file)
    options = "--covariates", folder / "wide.csv", "--where", "`111000-2.0` == 1", "-o", folder / "ranges.csv"
    seconds, peak_gb = processor_time("ranges", folder / "indices.parquet", *options)
    size_gb = (folder / "wide.csv").stat().st_size / 1e9
    yield Figure(
        f"Ranges with {WIDE_COLUMNS:,} columns of covariates ({size_gb:.1f} GB), s", seconds, "<=", 30
    )
    yield Figure("The same, GB", peak_gb, "<=", 2)


def sites(folder):
    def differing(seed, shift_ml):
        frame = confounded(SITE_PEOPLE, seed)
        frame.loc[frame["scanner_key"] == "k2", "lv_edv_ml"] += shift_ml
        return site_effects(frame).query("p_adjusted < 0.05")

    shifted = (differing(seed, 8).query("measure == 'lv_edv_ml'") for seed in range(SHIFTED_COHORTS))
    found = [rows["site"].str.contains("k2").any() for rows in shifted]
    false_alarms = [len(differing(seed, 0)) > 0 for seed in range(NULL_COHORTS)]
    yield Figure("Cohorts in which a shift of 8 mL is found, %", 100 * np.mean(found), ">=", 100)
    yield Figure("Cohorts without a shift in which any is found, %", 100 * np.mean(false_alarms), "<=", 5)


def main():
    parts = {part.__name__: part for part in (times, wide, sites)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as folder:
        figures = [
            each for name, part in parts.items() if only in (None, name) for each in part(Path(folder))
        ]
    return 0 if report(figures) else 1


if __name__ == "__main__":
    sys.exit(main())
