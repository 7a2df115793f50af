"""Timing whole commands."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

COHORT = (sys.executable, "-m", "cohort")


def data_folder():
    if not os.environ.get("COHORT_DATA"):
        sys.exit("set COHORT_DATA to the folder that holds sunnybrook/ and multiview/")
    return Path(os.environ["COHORT_DATA"])


def timed(*arguments):
    """Seconds that the whole command took, and the most memory in GB that any one of its processes held."""
    start, peak_bytes = time.perf_counter(), 0
    process = psutil.Popen([*COHORT, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while True:
        with suppress(psutil.TimeoutExpired):
            if status := process.wait(0.2):
                raise subprocess.CalledProcessError(status, process.args)
            return time.perf_counter() - start, peak_bytes / 1e9
        with suppress(psutil.Error, OSError, IndexError):
            for each in (process, *process.children(recursive=True)):
                about = Path(f"/proc/{each.pid}/status").read_text()
                peak_bytes = max(peak_bytes, 1024 * int(about.split("VmHWM:")[1].split()[0]))
