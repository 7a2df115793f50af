"""Ranges and report on simulated cohorts. Exits 1 if a target is missed."""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.throughput import report, timed
from tests.simulation import simulate, write_out


def measure(root, visits):
    frame = simulate(visits, troubled=0.06)
    out, covariates = write_out(root, frame)
    ranges_s, ranges_gb = timed("ranges", out, "--covariates", covariates)
    print(f"Ranges of {visits:,} visits: {ranges_s:.1f} s, {ranges_gb:.2f} GB")
    return out, ranges_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visits", type=int, default=40_000)
    visits = parser.parse_args().visits
    with tempfile.TemporaryDirectory() as folder:
        out, ranges_s = measure(Path(folder, "small"), visits)
        report_s, _ = timed("report", out)
        report_mb = (out / "report.html").stat().st_size / 1e6
        large_s = measure(Path(folder, "large"), 10 * visits)[1]
    rows = [
        ("cohort ranges, s", ranges_s, "<=", 10),
        ("Ten times the visits, over that", large_s / ranges_s, "<=", 12),
        ("cohort report, s", report_s, "<=", 30),
        ("report.html, MB", report_mb, "<=", 10),
    ]
    return 0 if report(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
