"""One process that imports the heavy libraries, and from which every worker on the machine is forked.

A worker then starts, and restarts, in a moment, and the workers share those libraries' memory. The server
runs no network and never touches CUDA, which is what makes forking safe. It lasts as long as this process.
"""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from multiprocessing import forkserver

PRELOAD_VARIABLE = "COHORT_PRELOAD"
FOR_INGEST = ("distributed", "cohort.execution.visit_storage", "cohort.storage.dicom.scan")
FOR_MEASURING = (*FOR_INGEST, "cohort.execution.measure_visit")
# Libraries read these as a process starts. The user's own values win.
WORKER_VARIABLES = {
    # By default freed memory is handed back at once, and each visit then faults it all in again.
    # Only the main heap is ever kept, so all threads use that one, for arrays of any size.
    "MALLOC_TRIM_THRESHOLD_": str(2**29),
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_ARENA_MAX": "1",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "6640",  # Dask's own choice.
}


def replace_environment(variables: Mapping[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


@contextmanager
def worker_environment() -> Iterator[None]:
    """Set what new processes should inherit. Afterwards undo that, and whatever Dask has set and left."""
    before = dict(os.environ)
    os.environ.update(WORKER_VARIABLES | before)
    # The server must find the same packages as this process, and not a `cohort.py` in the working folder.
    os.environ.update(PYTHONSAFEPATH="1", PYTHONPATH=os.pathsep.join(path or "." for path in sys.path))
    try:
        yield
    finally:
        replace_environment(before)


def start_fork_server(modules: Sequence[str]) -> str:
    """Returns at once: the server imports `modules` while the caller gets on with its own start.

    A server that is running already is left as it is. The result is multiprocessing's start method to use.
    """
    # Windows can't fork, and macOS's own libraries may crash in a forked process.
    if sys.platform != "linux":
        return "spawn"
    with worker_environment():
        os.environ[PRELOAD_VARIABLE] = ",".join(modules)
        forkserver.set_forkserver_preload(["cohort.execution.preload"])
        forkserver.ensure_running()
    return "forkserver"
