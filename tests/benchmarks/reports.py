"""Ranges, report and dashboard on simulated cohorts. Exits 1 if a target is missed."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.throughput import report, timed
from tests.simulation import add_cine, simulate, write_out

# In a process of its own, so that imports count. A notebook's kernel has IPython loaded already.
DASHBOARD = """
import sys, time, IPython
start = time.perf_counter()
import cohort
board = cohort.dashboard(sys.argv[1])
opened = time.perf_counter()
board.show(sys.argv[2])
print(opened - start, time.perf_counter() - opened)
"""


def measure(root, visits):
    frame = simulate(visits, troubled=0.06)
    out, covariates = write_out(root, frame)
    ranges_s, ranges_gb = timed("ranges", out, "--covariates", covariates)
    print(f"Ranges of {visits:,} visits: {ranges_s:.1f} s, {ranges_gb:.2f} GB")
    return frame, out, ranges_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visits", type=int, default=40_000)
    visits = parser.parse_args().visits
    with tempfile.TemporaryDirectory() as folder:
        frame, out, ranges_s = measure(Path(folder, "small"), visits)
        report_s, _ = timed("report", out)
        report_mb = (out / "report.html").stat().st_size / 1e6
        name = add_cine(out, frame[frame["status"] == "ok"].iloc[0], frames=50, shape=(208, 198))
        times = subprocess.check_output([sys.executable, "-c", DASHBOARD, out, name], text=True)
        open_s, cine_s = map(float, times.split())
        large_s = measure(Path(folder, "large"), 10 * visits)[2]
    rows = [
        ("cohort ranges, s", ranges_s, "<=", 10),
        ("Ten times the visits, over that", large_s / ranges_s, "<=", 12),
        ("cohort report, s", report_s, "<=", 30),
        ("report.html, MB", report_mb, "<=", 10),
        ("Opening the dashboard, s", open_s, "<=", 3),
        ("Showing the first cine, s", cine_s, "<=", 1),
    ]
    return 0 if report(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
