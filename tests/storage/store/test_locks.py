"""A filesystem without `flock`, as on many clusters, is made by having that call fail as it does there."""

import errno
import fcntl
import os
import time
from types import SimpleNamespace

import pytest

from cohort.storage.errors import UsageError
from cohort.storage.store import locks
from cohort.storage.store.locks import LEASE_S, sole_writer


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP], ids=errno.errorcode.get)
def no_flock(request, monkeypatch):
    def flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", flock)


def assert_refused(folder, match="another run"):
    with pytest.raises(UsageError, match=match), sole_writer(folder):
        pass


def test_a_second_writer_is_refused_until_the_first_has_finished(tmp_path):
    for _ in range(2):
        with sole_writer(tmp_path):
            assert_refused(tmp_path)


def test_on_windows_a_lease_keeps_a_second_writer_out(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.delattr(fcntl, "flock")
    monkeypatch.delattr(os, "O_NOFOLLOW")
    for _ in range(2):
        with sole_writer(tmp_path):
            assert_refused(tmp_path)


def test_without_flock_a_live_writer_keeps_its_lease(no_flock, tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_S", 0.4)
    with sole_writer(tmp_path):
        first_expiry = time.time() + locks.seconds_left(tmp_path / ".lease")
        while locks.seconds_left(tmp_path / ".lease") + time.time() < first_expiry + 0.05:
            assert time.time() < first_expiry + 10, "the lease was never renewed"
            time.sleep(0.01)
        assert_refused(tmp_path)
    assert not (tmp_path / ".lease").exists()


@pytest.mark.parametrize("is_written", [True, False], ids=["whole", "killed while writing"])
def test_without_flock_a_killed_writers_lease_runs_out(is_written, no_flock, tmp_path):
    def leave_lease(age_s):
        renewed = time.time() - age_s
        (tmp_path / ".lease").write_text(str(renewed + LEASE_S) if is_written else "")
        os.utime(tmp_path / ".lease", (renewed, renewed))

    (tmp_path / ".lock").write_text("4242\nanother-node\n")  # As release 0.1.0 left it there.
    leave_lease(age_s=LEASE_S - 20)
    assert_refused(tmp_path, r"If that run was killed, try again in (1\d|20) s")
    leave_lease(age_s=LEASE_S + 1)
    with sole_writer(tmp_path):
        assert_refused(tmp_path)
