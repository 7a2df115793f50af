"""`cohort run` against the baseline, from zip to Parquet on the same cores. Exits 1 if a target is missed."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

from cohort.execution.fork_server import WORKER_VARIABLES
from cohort.storage.store.folder import Store

COHORT = Path(sys.executable).with_name("cohort")


def timed(*arguments):
    """Seconds that the whole command took, and the most memory that any one of its processes held."""
    start, peak_bytes = time.perf_counter(), 0
    process = psutil.Popen([COHORT, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while True:
        with suppress(psutil.TimeoutExpired):
            assert process.wait(0.2) == 0
            return time.perf_counter() - start, peak_bytes / 1e9
        with suppress(psutil.Error, OSError, IndexError):
            for each in (process, *process.children(recursive=True)):
                status = Path(f"/proc/{each.pid}/status").read_text()
                peak_bytes = max(peak_bytes, 1024 * int(status.split("VmHWM:")[1].split()[0]))


def timed_run(archives, *options):
    with tempfile.TemporaryDirectory() as out:
        seconds, peak_gb = timed("run", *archives, "-o", out, *options)
        records = list(Store.open(out).records())
    assert sum(record.has_values for record in records) == len(archives)
    return seconds, peak_gb, records


def baseline_seconds(archives):
    """Its fastest visit. It gets the workers' malloc settings, without which page faults can double its time."""
    malloc = {name: value for name, value in WORKER_VARIABLES.items() if "MALLOC" in name}
    command = [sys.executable, "-m", "tests.benchmarks.baseline", *archives]
    return min(map(float, subprocess.check_output(command, env=os.environ | malloc).split()))


def report(rows):
    """Print (what, value, sign, target) rows, and return whether all are met."""
    met = [value >= target if sign == ">=" else value <= target for _, value, sign, target in rows]
    for (what, value, sign, target), is_met in zip(rows, met, strict=True):
        print(f"{what:<52}{value:>9.4g}   target {sign} {target:<6}{'' if is_met else 'MISSED'}")
    return all(met)


def main():
    # Imported here: the other benchmarks borrow from this module, and must not pay for torch.
    from tests.benchmarks.archives import write_archives

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visits", type=int, default=100)
    parser.add_argument("--frames", type=int, default=50)
    parser.add_argument("--matrix", type=int, nargs=2, default=(208, 198))
    parser.add_argument("--pixel-mm", type=float, default=1.8)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--quick", action="store_true", help="leave out start-up and scaling")
    options = parser.parse_args()
    if "COHORT_DATA" not in os.environ:
        parser.error("set COHORT_DATA to the folder that holds sunnybrook/studies")
    shape = (options.frames, tuple(options.matrix), options.pixel_mm)
    folder = Path("build/archives") / "-".join(map(str, (options.frames, *options.matrix, options.pixel_mm)))
    write_archives(Path(os.environ["COHORT_DATA"]) / "sunnybrook/studies", folder, options.visits, *shape)
    archives = sorted(folder.glob("*.zip"))[: options.visits]

    baseline_s = baseline_seconds(archives[:3])
    run_s, peak_gb, records = timed_run(archives, "--precision", options.precision)
    stages = pd.DataFrame(record.core_seconds for record in records).fillna(0).mean()
    completed = sum(
        bool(record.indices["lv_edv_lower_ml"]) for record in records if "lv_edv_lower_ml" in record.indices
    )
    print(f"\nCore-seconds a visit\n{stages.round(3).to_string()}\ntotal {stages.sum():.3f}\n")
    print(
        f"{completed} of {len(records)} visits were completed; {Counter(record.status for record in records)}"
    )
    print(f"Seconds a visit: baseline {baseline_s:.2f}, cohort {run_s / len(archives):.3f} with start-up\n")
    rows = [
        ("Throughput over the baseline's", baseline_s * len(archives) / run_s, ">=", 20),
        ("Peak memory of a process, GB", peak_gb, "<=", 1.5),
        ("cohort --help, s", min(timed("--help")[0] for _ in range(3)), "<=", 0.5),
    ]
    if not options.quick:
        one_s, _, alone = timed_run(archives[:1])
        start_s = one_s - sum(alone[0].core_seconds.values())
        rows.append(("Start-up and wrap-up, s", start_s, "<=", 6))
        single_s, pair_s = (timed_run(archives, "--workers", workers)[0] for workers in (1, 2))
        rows.append(("Two workers over one, with start-up", single_s / pair_s, ">=", 1.8))
        rows.append(("Two workers over one, without", (single_s - start_s) / (pair_s - start_s), ">=", 1.8))
    return 0 if report(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
