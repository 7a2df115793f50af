"""The dashboard with 40,000 visits, in JupyterLab and Chromium. Exits 1 if a target is missed."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

from cohort.storage.store.folder import Store
from tests.figures import Figure, report
from tests.reports.dashboard.lab import jupyter_lab
from tests.reviewing import add_visit, beat, reviewed
from tests.simulation import record_of, simulate, write_out

DECIDED_BEFORE = 2000
DECISIONS = 10
LOOK_S = 1.5  # How long the reviewer looks at each visit: about two beats.
# In a process of its own, so that imports count. A notebook's kernel has IPython loaded already.
OPENING = """
import sys, time, IPython
start = time.perf_counter()
import cohort
board = cohort.dashboard(sys.argv[1])
opened = time.perf_counter()
board.show(sys.argv[2])
print(opened - start, time.perf_counter() - opened)
board.close()
"""
# From the click until the browser has painted another visit, whose name and pictures change together.
TIME_CLICK = """(board, selector) => new Promise((resolve) => {
    const start = performance.now();
    new MutationObserver((_, observer) => {
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve((performance.now() - start) / 1000)));
    }).observe(board.querySelector(".name"), { childList: true });
    board.querySelector(selector).click();
})"""


def simulate_folder(root, visits):
    """Every visit has a record, and the first in the queue have scans of UK Biobank's size."""
    frame = simulate(visits, troubled=0.06)
    store = Store.open(write_out(root, frame)[0])
    queue = frame[frame["status"] != "failed"].sort_values(["status", "quality_score"])
    for _, row in frame.iterrows():
        store.write_record(record_of(row))
    for _, row in queue[-DECIDED_BEFORE:].iterrows():
        reviewed(store, row, "accepted")
    records = [add_visit(store, row, 50, (208, 198)) for _, row in queue[: 2 * DECISIONS + 8].iterrows()]
    os.utime(store.table_path("indices"))  # A run writes its table last.
    return store, records[0].name, queue[-DECIDED_BEFORE - DECISIONS : -DECIDED_BEFORE]


def seconds_to_show(board, selector):
    expect(board.locator(".accept")).to_be_enabled()
    time.sleep(LOOK_S)
    seconds = board.evaluate(TIME_CLICK, selector)
    assert board.locator(".tile").count() > 1
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visits", type=int, default=40_000)
    with tempfile.TemporaryDirectory() as folder:
        store, first, arriving = simulate_folder(Path(folder), parser.parse_args().visits)
        times = subprocess.check_output([sys.executable, "-c", OPENING, store.root, first], text=True)
        open_s, cine_s = map(float, times.split())
        with jupyter_lab(Path(folder)) as lab:
            board = lab.open(store.root)
            at_rest_s, in_run_s = [seconds_to_show(board, ".accept") for _ in range(DECISIONS)], []
            for _, row in arriving.iterrows():
                store.write_record(record_of(row))
                beat(store.root, 100)
                in_run_s.append(seconds_to_show(board, ".accept"))
            rows = [f".worklist li:nth-child({2 * DECISIONS + place})" for place in (4, 6, 8)]
            picked_s = [seconds_to_show(board, row) for row in rows]
    for what, seconds in (
        ("At rest", at_rest_s),
        ("During a run", in_run_s),
        ("Picked from the list", picked_s),
    ):
        print(f"{what}: median {np.median(seconds):.2f} s, slowest {max(seconds):.2f} s")
    figures = [
        Figure("Opening the dashboard, s", open_s, "<=", 3),
        Figure("Showing the first cine, s", cine_s, "<=", 1, 2),
        Figure("From a decision to the next visit, slowest, s", max(at_rest_s), "<=", 0.3),
        Figure("The same during a run, s", max(in_run_s), "<=", 0.3),
    ]
    return 0 if report(figures) else 1


if __name__ == "__main__":
    sys.exit(main())
