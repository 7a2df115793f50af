"""A run on a real Slurm outlasts its jobs' wall time of one minute. Exits 1 if a visit suffers for it.

The kernels are the real ones. Each visit also sleeps, so that few are needed and the cores hardly matter.
"""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import dask

import cohort
from cohort.execution.dispatch import measure_task
from cohort.execution.slurm_jobs import ENDED_STATES, queue
from cohort.storage.dicom.biobank_writer import FIRST_ID
from tests.figures import Figure, report
from tests.studies import phantom_slices, write_zip

# Slurm looks at time limits twice a minute, so a job may last 90 s. These visits take 120 s at least.
VISITS, WORKERS, SLEEP_S = 40, 2, 6
WORKER_WAIT_S = 600
SHARED_FOLDER = Path("build").absolute()  # The nodes must see it, and Git must not.


def slow_task(job, context):
    time.sleep(SLEEP_S)
    return measure_task(job, context)


def main():
    if not shutil.which("sbatch"):
        sys.exit("this needs a running Slurm")
    SHARED_FOLDER.mkdir(exist_ok=True)
    earlier_jobs = set(queue())
    with (
        tempfile.TemporaryDirectory(dir=SHARED_FOLDER) as scratch,
        patch("cohort.execution.dispatch.measure_task", slow_task),
        dask.config.set({"jobqueue.slurm.walltime": "00:01:00"}),
    ):
        archive = write_zip(Path(scratch, "phantom.zip"), phantom_slices())
        (folder := Path(scratch, "in")).mkdir()
        for number in range(VISITS):
            os.link(archive, folder / f"{FIRST_ID + number}_20209_2_0.zip")
        out = Path(scratch, "the output")
        cohort.run(folder, out, slurm_jobs=1, workers=WORKERS, worker_wait_s=WORKER_WAIT_S)
        table = cohort.read_table(out)
    states = [job.state for job_id, job in queue().items() if job_id not in earlier_jobs]
    figures = [
        Figure("Jobs that reached their wall time", states.count("TIMEOUT"), ">=", 1),
        Figure("Jobs left behind", sum(state not in ENDED_STATES for state in states), "<=", 0),
        Figure("Visits lost or not ok", VISITS - (table["status"] == "ok").sum(), "<=", 0),
        Figure("Distinct volumes among copies of a phantom", table["lv_edv_ml"].nunique(), "<=", 1),
    ]
    return 0 if report(figures) else 1


if __name__ == "__main__":
    sys.exit(main())
