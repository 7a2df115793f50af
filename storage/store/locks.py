"""One writer at a time in an output folder."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from cohort.storage.errors import UsageError
from cohort.storage.files import is_remote

LEASE_S = 60.0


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


@contextmanager
def lease(path: Path) -> Iterator[None]:
    """An object store has no lock that dies with its holder, so the holder keeps renewing a file."""
    with suppress(FileNotFoundError):
        if float(path.read_bytes()) > time.time():
            raise FileExistsError(path)
        path.unlink()
    with path.open("xb") as file:  # Exclusive, for two runs that start in the same moment.
        file.write(b"%f" % (time.time() + LEASE_S))
    try:
        with repeating(lambda: path.write_bytes(b"%f" % (time.time() + LEASE_S)), LEASE_S / 4):
            yield
    finally:
        path.unlink(missing_ok=True)


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    path = folder / ".lock"
    with ExitStack() as stack:
        try:
            stack.enter_context(lease(path) if is_remote(path) else filelock.FileLock(path, blocking=False))
        except filelock.Timeout:
            raise UsageError(f"another run is using {folder}") from None
        except FileExistsError:
            raise UsageError(
                f"another run is using {folder}, or was killed under {LEASE_S:.0f} s ago"
            ) from None
        yield
