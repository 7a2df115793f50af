"""Nothing finished is lost, and innocent visits aren't blamed."""

import errno
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial

import pandas as pd
import psutil
import pytest

import cohort
from cohort.execution import local, visit_storage
from cohort.execution.dispatch import Context, run_jobs
from cohort.execution.jobs import Job
from cohort.pipeline.settings import Settings
from cohort.storage.store.folder import Store
from cohort.storage.store.origin import Origin
from cohort.storage.store.records import Record
from tests.studies import measure_here, phantom_slices, write_zip

VISITS = 6


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """An input of several visits, and its undisturbed table."""
    root = tmp_path_factory.mktemp("many")
    archives = [write_zip(root / f"{seed}.zip", phantom_slices(seed)) for seed in (0, 1)]
    (root / "in").mkdir()
    for number in range(VISITS):
        os.link(archives[number % 2], root / f"in/{number:02}.zip")
    cohort.run(root / "in", root / "out", progress=False)
    return root / "in", cohort.read_table(root / "out")


def started(folder, out):
    """A run in another process, once it has finished a visit or two."""
    process = psutil.Popen(
        [sys.executable, "-m", "cohort", "run", folder, "-o", out, "--workers", "1"],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),  # Background jobs ignore it.
    )
    while not any((out / "records").glob("[!.]*")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    return process


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=lambda stop: stop.name)
def test_a_stopped_client_resumes_to_the_same_table(stop, many, tmp_path):
    process = started(many[0], tmp_path)
    workers = process.children(recursive=True)
    os.killpg(process.pid, stop) if stop == signal.SIGINT else process.send_signal(stop)
    errors = process.communicate(timeout=60)[1]
    assert not [
        left for left in psutil.wait_procs(workers, timeout=3)[1] if left.status() != psutil.STATUS_ZOMBIE
    ]
    assert stop == signal.SIGKILL or (b"interrupted" in errors and b"Traceback" not in errors)
    done = cohort.status(tmp_path).counts["ok"]
    assert 0 < done < VISITS
    measure_here(many[0], tmp_path)
    assert cohort.run(many[0], tmp_path).measured == 0
    pd.testing.assert_frame_equal(cohort.read_table(tmp_path), many[1])


def test_a_run_is_private_and_outlives_a_worker_and_a_rival(many, tmp_path):
    process = started(many[0], tmp_path)
    family = [process, *process.children(recursive=True)]
    sockets = [socket for member in family for socket in member.net_connections()]
    assert sockets and {end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end} == {
        "127.0.0.1"
    }
    with pytest.raises(cohort.UsageError, match="another run"):
        cohort.run(many[0], tmp_path)
    (worker,) = (member for member in family[1:] if member.ppid() != process.pid)  # The fork server's child.
    worker.kill()
    process.communicate(timeout=600)
    pd.testing.assert_frame_equal(cohort.read_table(tmp_path), many[1])


def test_only_the_visits_that_crash_or_hang_are_blamed(tmp_path):
    def task(job, context):
        if job.record.subject_id == "1":
            os._exit(1)
        time.sleep(60 * (job.record.subject_id == "3"))
        return "ok"

    store = Store.create(tmp_path)
    jobs = [Job(Record(str(number), None, Origin("", 0, ""), ""), None) for number in range(6)]
    with local.local_cluster(1, "cpu") as cluster:
        assert cluster.client.scheduler.address.startswith("tls://127.0.0.1:")
        statuses = sorted(run_jobs(cluster, jobs, Context(store, Settings(), timeout_s=1), task))
    assert statuses == ["failed"] * 2 + ["ok"] * 4
    assert [(r.name, r.causes, r.retry) for r in store.records()] == [
        (name, {"worker died"}, True) for name in "13"
    ]


def test_a_full_disk_stops_the_run_and_blames_no_visit(tmp_path, monkeypatch):
    def no_room(path, *_):
        (path / "zarr.json").write_text("{")
        raise OSError(errno.ENOSPC, "No space left on device")

    archive = write_zip(tmp_path / "a.zip", phantom_slices())
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(visit_storage, "write_visit", no_room)
        measure_here(archive, tmp_path / "out")
    assert not cohort.status(tmp_path / "out").counts and not any((tmp_path / "out").rglob("zarr.json"))
    assert measure_here(archive, tmp_path / "out")["a"].status == "ok"


def test_check_gpu_compares_with_float32_on_the_cpu(finished):
    check = cohort.check_gpu(finished[0], device="cpu", workers=1)
    assert check.agrees and len(check.differences) == 7
    assert not replace(check, differences=check.differences.assign(mean_absolute=0.6)).agrees
