"""Against a real Slurm, where one is running. `tests.benchmarks.wall_time` waits for a real time limit."""

import os
import shutil
import subprocess
import time

import dask
import pandas as pd
import pytest

import cohort
from cohort.execution import slurm
from cohort.execution.cluster import workers_of
from cohort.execution.compute import Compute
from cohort.execution.slurm_jobs import ENDED_STATES, queue

pytestmark = pytest.mark.skipif(
    not shutil.which("sinfo") or subprocess.run("sinfo", capture_output=True).returncode,
    reason="Slurm isn't running",
)


def live_jobs():
    return {job_id for job_id, job in queue().items() if job.state not in ENDED_STATES}


@pytest.fixture(autouse=True)
def no_job_is_left(monkeypatch):
    monkeypatch.setattr(slurm, "LOOK_EVERY_S", 0.5)
    before = live_jobs()
    yield
    assert live_jobs() <= before


def test_jobs_give_the_same_table_whatever_out_is_called(finished, tmp_path):
    out = tmp_path / 'heart study; it\'s 50%j of $HOME \\ "é"'
    cohort.run(finished[0], out, slurm_jobs=1, workers=2)
    pd.testing.assert_frame_equal(cohort.read_table(out), cohort.read_table(finished[1]))
    assert not list(out.rglob("*.pem")) and list(tmp_path.iterdir()) == [out]


def test_workers_are_private_and_an_ended_job_of_two_is_replaced(tmp_path, monkeypatch):
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)  # The user's own would win.

    def describe(dask_worker):
        return (
            dask_worker.address.partition(":")[0],
            dask.config.get("distributed.worker.http.routes"),
            dask.config.get("distributed.worker.profile.enabled"),
            os.environ["MALLOC_TRIM_THRESHOLD_"],
        )

    def wait_for_two_workers(not_of=""):
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            cluster.has_workers()
            workers = workers_of(cluster.client).values()
            job_ids = [worker["name"].partition("-")[0] for worker in workers]
            if len(job_ids) == 2 and not_of not in job_ids:
                return job_ids[0]
            time.sleep(0.2)
        pytest.fail("no job brought its workers")

    with slurm.slurm_cluster(Compute(workers=2, slurm_jobs=1), "cpu", tmp_path) as cluster:
        first = wait_for_two_workers()
        assert list(cluster.client.run(describe).values()) == [("tls", [], False, str(2**29))] * 2
        subprocess.run(["scancel", first], check=True)
        assert wait_for_two_workers(not_of=first) != first


@pytest.mark.parametrize(
    ("setting", "value", "error", "message"),
    [
        ("queue", "absent", cohort.UsageError, "invalid partition"),
        ("job-script-prologue", ["echo no such module; exit 1"], OSError, "(?s)keep failing.*no such module"),
    ],
    ids=["refused", "failing"],
)
def test_jobs_that_can_never_work_end_the_run_with_the_cause(
    setting, value, error, message, finished, tmp_path
):
    with dask.config.set({f"jobqueue.slurm.{setting}": value}), pytest.raises(error, match=message):
        cohort.run(finished[0], tmp_path, slurm_jobs=2, workers=1)
