"""Many tiny visits through the real discovery, scheduler, store, tables and ranges.

The kernel is a cheap stand-in: it reads the visit, and keeps empty masks and made-up rows of the usual size.
"""

import argparse
import resource
import shutil
import sys
import tempfile
import time
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np

import cohort
from cohort.execution.local import allowed_workers
from cohort.kernels.values import Derived
from cohort.pipeline.stopwatch import Stopwatch
from cohort.storage.dicom.biobank_writer import FIRST_ID, cine_datasets, write_archive
from cohort.storage.store.folder import Store
from cohort.storage.tables.columns import CURVES, INDICES, REGIONAL
from cohort.synthetic.phantom import Phantom
from tests.figures import Figure, report


def made_up(table, rows, rng):
    return {
        column.name: rng.uniform(50, 150, rows).tolist()
        for column in table.columns
        if column.type == "double"
    }


def cheap_task(job, context):
    from cohort.execution.visit_storage import fetch, keep

    timed, rng = Stopwatch(), np.random.default_rng(int(job.record.subject_id))
    with timed("read"):
        scan = fetch(job, context.store)
    indices = {name: values[0] for name, values in made_up(INDICES, 1, rng).items()}
    indices |= {"dicom_sex": str(rng.choice(["female", "male"])), "dicom_age_years": rng.uniform(45, 80)}
    rows = {
        "curves": made_up(CURVES, 50, rng) | {"frame": list(range(50))},
        "regional": made_up(REGIONAL, 17, rng) | {"segment": list(range(1, 18)), "basis": ["acquired"] * 17},
    }
    record = replace(job.record, status="ok", indices=indices, rows=rows)
    return keep(context.store, record, scan, Derived(np.zeros(scan.short_axis.pixels.shape, np.uint8)), timed)


def measure(visits):
    """Wall milliseconds a visit for the first run, with its kernel, and seconds for an unchanged second."""
    task = import_module(__spec__.name).cheap_task  # From __main__, each call would carry its code.
    with tempfile.TemporaryDirectory() as scratch, patch("cohort.execution.dispatch.measure_task", task):
        (folder := Path(scratch, "in")).mkdir()
        cine = Phantom.random(0).image(2, (32, 32))[0]
        write_archive(
            tiny := Path(scratch, "tiny.zip"), cine_datasets(replace(cine, pixels=cine.pixels[:4]), "tiny")
        )
        for number in range(visits):
            shutil.copyfile(tiny, folder / f"{FIRST_ID + number}_20209_2_0.zip")
        seconds = []
        for expected in (visits, 0):
            start = time.perf_counter()
            outcome = cohort.run(folder, Path(scratch, "out"))
            seconds.append(time.perf_counter() - start)
            assert (outcome.measured, outcome.tally.counts["ok"]) == (expected, visits)
        records = Store.open(Path(scratch, "out")).records()
        kernel_s = sum(sum(record.core_seconds.values()) for record in records) / allowed_workers()
    print(f"{visits:,} visits: {seconds[0]:.0f} s, of which {kernel_s:.0f} s reading DICOM and writing Zarr")
    return 1000 * seconds[0] / visits, seconds[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visits", type=int, default=40_000)
    parser.add_argument("--small", action="store_true", help="only the smaller size, a tenth of --visits")
    options = parser.parse_args()
    tenth, visits = options.visits // 10, options.visits
    tenth_ms, rerun_s = measure(tenth)
    figures = [Figure(f"Wall time with the kernel, ms a visit, at {tenth:,}", tenth_ms, "<=", 20)]
    if not options.small:
        whole_ms, rerun_s = measure(visits)
        figures.append(Figure(f"Wall time with the kernel, ms a visit, at {visits:,}", whole_ms, "<=", 20))
        figures.append(Figure("The larger over the smaller", whole_ms / tenth_ms, "<=", 1.1))
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    figures += [
        Figure("Unchanged rerun, s", rerun_s, "<=", 30),
        Figure("Client's peak memory, GB", peak_gb, "<=", 1),
    ]
    return 0 if report(figures) else 1


if __name__ == "__main__":
    sys.exit(main())
