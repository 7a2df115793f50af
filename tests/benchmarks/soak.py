"""Phantom visits through the real kernels while workers are killed at random."""

import argparse
import random
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

import cohort
from cohort.storage.dicom.biobank_writer import FIRST_ID
from tests.benchmarks.timing import COHORT
from tests.figures import Figure, report
from tests.studies import phantom_slices, write_zip

WORKER_LEAST_BYTES = 250e6
KILL_CHANCE_A_SECOND = 0.25


def harass(process, rng):
    """Kill any worker but the first seen. Returns the kills, and that one's memory second by second."""
    memory, kills = defaultdict(list), 0
    while process.poll() is None:
        time.sleep(1)
        with suppress(psutil.Error):
            workers = [
                child
                for child in process.children(recursive=True)
                if child.ppid() != process.pid  # That would be the server that they are forked from.
                and child.memory_info().rss > WORKER_LEAST_BYTES
            ]
            for worker in workers:
                memory[worker.pid].append(worker.memory_info().rss / 1e9)
            if (
                victims := [worker for worker in workers if worker.pid != next(iter(memory))]
            ) and rng.random() < KILL_CHANCE_A_SECOND:
                rng.choice(victims).kill()
                kills += 1
    return kills, next(iter(memory.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visits", type=int, default=500)
    parser.add_argument("--small", dest="visits", action="store_const", const=250, help="250 visits")
    visits = parser.parse_args().visits
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "in")).mkdir()
        kinds, out = (
            [write_zip(Path(scratch, f"{seed}.zip"), phantom_slices(seed)) for seed in range(5)],
            Path(scratch, "out"),
        )
        for number in range(visits):
            shutil.copyfile(kinds[number % 5], folder / f"{FIRST_ID + number}_20209_2_0.zip")
        # On the CPU, or the process that tries the GPUs might be taken for a worker.
        process = psutil.Popen([*COHORT, "run", folder, "-o", out, "--workers", "2", "--device", "cpu"])
        kills, memory_gb = harass(process, random.Random(0))
        table = cohort.read_table(out)
    quarter = len(memory_gb) // 4
    figures = [
        Figure("Workers killed", kills, ">=", 5),
        Figure(
            "Visits lost or not ok",
            visits - table.loc[table["status"] == "ok", "subject_id"].nunique(),
            "<=",
            0,
        ),
        Figure("Visits doubled", table["subject_id"].duplicated().sum(), "<=", 0),
        Figure("Distinct volumes among copies of 5 phantoms", table["lv_edv_ml"].nunique(), "<=", 5),
        Figure(
            "A worker's memory, last quarter over second",
            max(memory_gb[-quarter:]) / max(memory_gb[quarter : 2 * quarter]),
            "<=",
            1.1,
        ),
    ]
    return 0 if report(figures) else 1


if __name__ == "__main__":
    sys.exit(main())
