"""`cohort run` against the baseline, from zip to Parquet on the same cores. Exits 1 if a target is missed."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from statistics import median

from cohort.execution.fork_server import WORKER_VARIABLES
from cohort.storage.store.folder import Store
from tests.benchmarks.timing import timed
from tests.figures import Figure
from tests.figures import report as report_figures

RATIO_TARGETS = {"50-frames": 30, "30-frames": 22}
RATIO_FLOORS = {"50-frames": 19, "30-frames": 22}
VISITS, SMALL_VISITS = 100, 20


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_gb: float
    records: list


def report(rows):
    """For the benchmarks that still give tuples."""
    return report_figures([Figure(*row) for row in rows])


def timed_run(visits, *options):
    with tempfile.TemporaryDirectory() as out:
        seconds, peak_gb = timed("run", *(path for paths in visits for path in paths), "-o", out, *options)
        records = list(Store.open(out).records())
    assert sum(record.has_values for record in records) == len(visits)
    return Run(seconds, peak_gb, records)


def baseline_seconds(archives, tries):
    """For one visit, at its fastest. It gets the workers' malloc settings, or page faults could double its time."""
    malloc = {name: value for name, value in WORKER_VARIABLES.items() if "MALLOC" in name}
    command = [sys.executable, "-m", "tests.benchmarks.baseline", *archives * tries]
    seconds = list(map(float, subprocess.check_output(command, env=os.environ | malloc).split()))
    return sum(min(seconds[index :: len(archives)]) for index in range(len(archives)))


def start_up_seconds(visit):
    run = timed_run([visit])
    return run.seconds - sum(run.records[0].core_seconds.values())


def span(values, digits):
    return f"{median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def describe(records):
    stages = Counter()
    for record in records:
        stages.update({stage: seconds / len(records) for stage, seconds in record.core_seconds.items()})
    completed = sum(
        any(record.indices.get(f"{end}_slices_imputed") for end in ("basal", "apical")) for record in records
    )
    print(f"  {completed} of {len(records)} completed; {dict(Counter(record.status for record in records))}")
    print(f"  Causes: {dict(Counter(cause for record in records for cause in record.causes))}")
    each = ", ".join(f"{stage} {seconds:.3f}" for stage, seconds in stages.items())
    print(f"  Core-seconds a visit: {each}; all {stages.total():.3f}")


def compare(kind, visits, options, start_s):
    """The baseline and `cohort` take turns, so that a drift in the machine's speed shows in the range."""
    baselines_s, runs = [], []
    for _ in range(options.rounds):
        baselines_s.append(baseline_seconds(visits[0], tries=1 if options.small else 2))
        runs.append(timed_run(visits, "--precision", options.precision))
    pairs = [
        (baseline_s * len(visits), run.seconds) for baseline_s, run in zip(baselines_s, runs, strict=True)
    ]
    ratios = [theirs_s / ours_s for theirs_s, ours_s in pairs]
    print(f"\n{kind}: {len(visits)} visits; median (range) of {options.rounds} rounds")
    print(f"  Baseline, s a visit: {span(baselines_s, 2)}")
    print(f"  cohort with start-up, s a visit: {span([run.seconds / len(visits) for run in runs], 3)}")
    print(f"  Ratio with start-up: {span(ratios, 1)}")
    print(f"  Ratio without: {span([theirs_s / (ours_s - start_s) for theirs_s, ours_s in pairs], 1)}")
    describe(runs[-1].records)
    figures = [Figure(f"{kind}: peak memory of a process, GB", max(run.peak_gb for run in runs), "<=", 1.5)]
    # The ratios' targets are for a cohort. Over a few visits, start-up would decide them.
    if kind in RATIO_TARGETS and len(visits) >= VISITS:
        figures.append(
            Figure(
                f"{kind}: throughput over the baseline's",
                median(ratios),
                ">=",
                RATIO_TARGETS[kind],
                RATIO_FLOORS[kind],
            )
        )
    return figures


def scaling(visits, start_s):
    one_s, two_s = (timed_run(visits, "--workers", workers).seconds for workers in (1, 2))
    return [
        Figure("Two workers over one, with start-up", one_s / two_s, ">=", 1.8),
        Figure("Two workers over one, without", (one_s - start_s) / (two_s - start_s), ">=", 1.8),
    ]


def main():
    # Imported here: the other benchmarks borrow from this module, and must not pay for torch.
    from tests.benchmarks.archives import WRITERS, cohort_of

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--visits", type=int, default=VISITS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--no-scaling", action="store_true", help="leave out two workers against one")
    parser.add_argument(
        "--small", action="store_true", help=f"one round of {SMALL_VISITS} visits, no scaling"
    )
    options = parser.parse_args()
    if options.small:
        options.visits, options.rounds, options.no_scaling = min(options.visits, SMALL_VISITS), 1, True
    cohorts = {kind: cohort_of(kind, options.visits) for kind in options.kinds}
    first = cohorts[options.kinds[0]]

    starts_s = [start_up_seconds(first[0]) for _ in range(options.rounds)]
    print(f"Start-up and wrap-up, s: {span(starts_s, 2)}")
    figures = [
        Figure("Start-up and wrap-up, s", median(starts_s), "<=", 3.5, 4),
        Figure("cohort --help, s", min(timed("--help")[0] for _ in range(3)), "<=", 0.5),
    ]
    for kind, visits in cohorts.items():
        figures += compare(kind, visits, options, median(starts_s))
    if not options.no_scaling:
        figures += scaling(first, median(starts_s))
    print()
    return 0 if report_figures(figures) else 1


if __name__ == "__main__":
    sys.exit(main())
