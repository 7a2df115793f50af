"""Visits a second with a GPU, from archives and from Zarr. Exits 1 if a target is missed.

The targets are for one H100 with 16 cores. A few visits are then measured on the CPU in float32, to compare.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from cohort.api.check_gpu import differences_between
from cohort.storage.store.folder import Store
from tests.benchmarks.archives import cohort_of
from tests.benchmarks.throughput import describe
from tests.benchmarks.timing import COHORT
from tests.figures import Figure, report

TARGETS = {"archives": 20, "Zarr": 50}
IN_FLOAT32 = ("--device", "cpu", "--precision", "float32")
STOPPING_S = 5


def run_for(limit_s, *arguments):
    """Stop `cohort run` if it isn't done by then. Returns whether it ended by itself."""
    with subprocess.Popen([*COHORT, "run", *map(str, arguments)]) as process:
        with suppress(subprocess.TimeoutExpired):
            return process.wait(limit_s) == 0
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(STOPPING_S)
        process.kill()
    return False


def steady_rate(what, out, limit_s, *arguments):
    """Visits a second between the end of the first tenth of them and the start of the last tenth.

    NaN, which meets no target, if a visit failed. The runs after this one are still worth having.
    """
    start = time.time()
    has_ended = run_for(limit_s, *arguments, "-o", out)
    seconds, store = time.time() - start, Store.create(out)
    ended = {each.name: store.record_path(each.name).stat().st_mtime for each in store.records()}
    records = [each for each in store.records() if ended[each.name] > start and each.method]
    failures = [each.traceback or each.findings for each in records if not each.has_values]
    if len(records) < 2 or failures:
        print(f"\n{what}: {len(records)} visits ended, and {len(failures)} failed", *failures[:1], sep="\n")
        return np.nan
    times_s = np.sort([ended[each.name] - start for each in records])
    middle_s = times_s[len(times_s) // 10 : len(times_s) - len(times_s) // 10]
    rate = (len(middle_s) - 1) / np.ptp(middle_s)
    devices = {f"{each.indices['device']} {each.indices['precision']}" for each in records}
    print(
        f"\n{what}, on {devices}: {len(records)} visits in {seconds:.1f} s{'' if has_ended else ', stopped'}"
    )
    print(f"  The first ended after {times_s[0]:.1f} s, and the last after {times_s[-1]:.1f} s")
    print(f"  Visits a second: {rate:.1f} under way, {len(records) / seconds:.1f} with start-up")
    describe(records)
    sys.stdout.flush()
    return rate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visits", type=int, default=1000)
    parser.add_argument("--cpu-visits", type=int, default=160)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--limit", type=float, help="seconds after which each of the three runs is stopped")
    options = parser.parse_args()
    archives = [paths[0] for paths in cohort_of("50-frames", options.visits)]
    with tempfile.TemporaryDirectory() as scratch:
        out, on_cpu, device = Path(scratch, "out"), Path(scratch, "cpu"), ("--device", options.device)
        rates = {"archives": steady_rate("From archives", out, options.limit, *archives, *device)}
        # Naming the precision is a change of settings, so the stored visits are all measured again.
        rates["Zarr"] = steady_rate("From Zarr", out, options.limit, *device, "--precision", "bfloat16")
        steady_rate("Without the GPU", on_cpu, options.limit, *archives[: options.cpu_visits], *IN_FLOAT32)
        tested, reference = (indices_in(each) for each in (out, on_cpu))
    if len(shared := tested.index.intersection(reference.index)):
        print(f"\nThe GPU against the CPU, over {len(shared)} visits:")
        print(differences_between(tested.loc[shared], reference.loc[shared]).round(3), end="\n\n")
    figures = [Figure(f"Visits a second from {name}", rates[name], ">=", TARGETS[name]) for name in TARGETS]
    return 0 if report(figures) else 1


def indices_in(out):
    """From the records, as a run that was stopped has written no table."""
    records = Store.open(out).records()
    return pd.DataFrame.from_dict({each.name: each.indices for each in records if each.has_values}, "index")


if __name__ == "__main__":
    sys.exit(main())
