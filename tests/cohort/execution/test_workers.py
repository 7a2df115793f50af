"""Workers start quickly and in the caller's surroundings, and a run never waits for them in silence."""

import os
import subprocess
import sys
import threading
import time

import pytest
from distributed import LocalCluster

import cohort
from cohort.cli.main import main
from cohort.execution import cluster as watching
from cohort.execution import dispatch
from cohort.execution.cluster import NO_DASHBOARD
from cohort.execution.connect import users_cluster
from cohort.execution.dispatch import Context, Dispatcher, run_jobs
from cohort.execution.jobs import Job
from cohort.execution.local import local_cluster
from cohort.pipeline.settings import Settings
from cohort.storage.store.folder import Store
from cohort.storage.store.origin import Origin
from cohort.storage.store.records import Record

JOBS = [Job(Record(f"900000{number}", None, Origin("", 0, ""), ""), None) for number in range(20)]


@pytest.fixture
def scheduler(monkeypatch):
    """A user's own, as yet without workers."""
    monkeypatch.setattr(watching, "QUIET_S", 0)
    monkeypatch.setattr(dispatch, "WATCH_EVERY_S", 0.1)
    options = {"processes": False, "host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with LocalCluster(n_workers=0, threads_per_worker=1, scheduler_kwargs=NO_DASHBOARD, **options) as cluster:
        yield cluster


def statuses(cluster, out):
    def task(job, context):
        time.sleep(0.05)
        return "ok"

    return run_jobs(cluster, JOBS, Context(Store.create(out), Settings(device="cpu"), 60), task)


def test_a_run_without_workers_says_so_and_ends(scheduler, finished, tmp_path, capsys):
    arguments = ["run", str(finished[0]), "-o", str(tmp_path), "--scheduler", scheduler.scheduler_address]
    assert main([*arguments, "--worker-wait", "1"]) == 1
    errors = capsys.readouterr().err
    assert "waiting up to 1 s for workers" in errors and "no workers for 1 s" in errors
    assert not cohort.status(tmp_path).counts


def test_a_run_that_loses_its_workers_waits_for_others(scheduler, tmp_path, capsys):
    scheduler.scale(1)
    with users_cluster(scheduler.scheduler_address, 60) as cluster:
        next(ending := statuses(cluster, tmp_path))
        scheduler.sync(scheduler.workers[0].close)
        threading.Timer(1, scheduler.scale, [2]).start()
        assert list(ending) == ["ok"] * (len(JOBS) - 1)
    assert "waiting up to 60 s for workers" in capsys.readouterr().err


def test_a_run_that_loses_its_workers_for_good_ends(scheduler, tmp_path):
    scheduler.scale(1)
    with users_cluster(scheduler.scheduler_address, 2) as cluster:
        next(ending := statuses(cluster, tmp_path))
        scheduler.sync(scheduler.workers[0].close)
        with pytest.raises(TimeoutError, match="the same command goes on"):
            list(ending)


def test_a_run_ends_if_its_last_worker_goes_with_a_status_not_yet_fetched(scheduler, tmp_path):
    scheduler.scale(1)
    context = Context(Store.create(tmp_path), Settings(device="cpu"), 60)
    with users_cluster(scheduler.scheduler_address, 60) as cluster:
        dispatcher = Dispatcher(cluster, context, lambda job, context: "ok")
        dispatcher.submit(JOBS[0])
        (future,) = dispatcher.in_flight
        while not future.done():
            time.sleep(0.01)
        scheduler.sync(scheduler.workers[0].close)
        cluster.worker_wait_s = 1
        with pytest.raises(TimeoutError, match="no workers for 1 s"):
            dispatcher.status_from(future)


def test_a_tasks_own_timeout_ends_the_run(scheduler, tmp_path):
    def task(job, context):
        raise TimeoutError("the bucket doesn't answer")

    scheduler.scale(1)
    context = Context(Store.create(tmp_path), Settings(device="cpu"), 60)
    with (
        users_cluster(scheduler.scheduler_address, 60) as cluster,
        pytest.raises(TimeoutError, match="bucket"),
    ):
        list(run_jobs(cluster, JOBS[:1], context, task))


def test_a_run_that_loses_its_scheduler_ends(scheduler, tmp_path):
    scheduler.scale(1)
    with users_cluster(scheduler.scheduler_address, 60) as cluster:
        next(ending := statuses(cluster, tmp_path))
        scheduler.close()
        with pytest.raises(ConnectionError, match="scheduler has gone"):
            list(ending)


def test_a_later_runs_workers_get_its_variables_and_umask(finished, monkeypatch):
    """`finished` has started the fork server."""
    monkeypatch.setenv("COHORT_NEW", "1")
    monkeypatch.delenv("HOME")
    variables, earlier_umask = dict(os.environ), os.umask(0o027)
    try:
        with local_cluster(1, "cpu") as cluster:
            seen = cluster.client.run(lambda: (os.getenv("COHORT_NEW"), os.getenv("HOME"), os.umask(0)))
    finally:
        os.umask(earlier_umask)
    assert list(seen.values()) == [("1", None, 0o027)]
    assert os.environ == variables


def test_a_run_works_where_tmpdir_is_too_long_for_a_socket(finished, tmp_path):
    (deep := tmp_path / ("long" * 30)).mkdir()
    command = [
        sys.executable,
        "-m",
        "cohort",
        "ingest",
        finished[0],
        "-o",
        tmp_path / "out",
        "--workers",
        "1",
    ]
    subprocess.run(command, env=os.environ | {"TMPDIR": str(deep)}, check=True)
    assert cohort.status(tmp_path / "out").counts["ingested"] == 2


SAFE_TO_FORK = """
import os, psutil, sys
from cohort.execution.local import local_cluster

with local_cluster(1, "cpu") as cluster:
    (seen,) = cluster.client.run(lambda: ("torch" in sys.modules, os.getppid())).values()
    threads = psutil.Process(seen[1]).threads()
    names = [open(f"/proc/{seen[1]}/task/{thread.id}/comm").read().strip() for thread in threads]
    print(seen[0], len([name for name in names if not name.startswith("jemalloc")]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the threads' names from /proc")
def test_workers_are_forked_with_torch_loaded_from_a_server_of_one_thread(tmp_path):
    """A lock held by another thread would stay held in every worker. Arrow's allocator looks after its own."""
    (tmp_path / "torch.py").write_text("raise SystemExit('a file of the user was imported')")
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-c", SAFE_TO_FORK]
    assert subprocess.check_output(command, cwd=tmp_path, env=os.environ | path).split() == [b"True", b"1"]
