"""One writer at a time in an output folder."""

import errno
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from cohort.storage.errors import UsageError
from cohort.storage.files import is_remote

LEASE_S = 60.0
# What Lustre without its `flock` option, NFS without a lock service, and some FUSE mounts answer.
NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def repeating(action: Callable[[], object], interval_s: float) -> Iterator[None]:
    """Call `action` in a thread, now and then. One that fails for the moment is simply called again."""
    over = threading.Event()

    def beat() -> None:
        while not over.wait(interval_s):
            with suppress(OSError):
                action()

    (thread := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def new_expiry() -> bytes:
    return b"%f" % (time.time() + LEASE_S)


def seconds_left(path: Path) -> float:
    try:
        expiry = float(path.read_bytes())
    except ValueError:  # Its holder is writing it, or was killed while doing so.
        expiry = path.stat().st_mtime + LEASE_S
    return expiry - time.time()


def in_use(folder: Path, left_s: float) -> UsageError:
    return UsageError(
        f"another run is using {folder}. If that run was killed, try again in {math.ceil(left_s)} s"
    )


@contextmanager
def lease(path: Path) -> Iterator[None]:
    """Where no lock dies with its holder, the holder keeps renewing a file, and any machine may take a stale one."""
    with suppress(FileNotFoundError):
        if (left_s := seconds_left(path)) > 0:
            raise in_use(path.parent, left_s)
        path.unlink()
    try:
        with path.open("xb") as file:  # Exclusive, for two runs that start in the same moment.
            file.write(new_expiry())
    except FileExistsError:
        raise in_use(path.parent, LEASE_S) from None
    try:
        with repeating(lambda: path.write_bytes(new_expiry()), LEASE_S / 4):
            yield
    finally:
        path.unlink(missing_ok=True)


@contextmanager
def flock(folder: Path) -> Iterator[bool]:
    """Yields whether the lock is held. Windows and some filesystems have no such lock."""
    if sys.platform == "win32":
        yield False
        return
    import fcntl

    # Not the filelock package: without flock it makes a lock that only its holder's machine can break.
    descriptor = os.open(folder / ".lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o660)
    try:
        is_held = True
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another run is using {folder}") from None
        except OSError as error:
            if error.errno not in NO_FLOCK:
                raise
            is_held = False
        yield is_held
    finally:
        os.close(descriptor)


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Refuses a second writer. A writer that was killed holds up the next for `LEASE_S` at most."""
    if is_remote(folder):
        with lease(folder / ".lock"):
            yield
        return
    with flock(folder) as is_held, nullcontext() if is_held else lease(folder / ".lease"):
        yield
