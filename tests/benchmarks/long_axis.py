"""What three long-axis views add to a visit's processor time. Exits 1 if that passes its floor."""

import sys
import tempfile
import time
from pathlib import Path

from cohort.kernels.networks.runtime import one_thread
from cohort.pipeline.analyse import analyse
from cohort.pipeline.models import load_models
from cohort.pipeline.settings import Settings
from cohort.pipeline.steps import Steps
from cohort.storage.inputs.discovery import discover
from tests.benchmarks.archives import archive_path, write_with_twin
from tests.figures import Figure, report

REPEATS = 3


def core_seconds(source, steps):
    start = time.process_time()
    analyse(source.read(), steps)
    return time.process_time() - start


def main():
    settings = Settings(device="cpu")
    steps = Steps(load_models(settings, settings.provenance()["method"]))
    with tempfile.TemporaryDirectory() as scratch, one_thread():
        write_with_twin(folder := Path(scratch), 0)
        sources = [discover([path]).sources[0] for path in (archive_path(folder, 0), folder)]
        alone, with_views = (min(core_seconds(each, steps) for _ in range(REPEATS)) for each in sources)
    print(f"The stack alone takes {alone:.2f} core-seconds")
    added = Figure("Three views of 50 frames, core-seconds", with_views - alone, "<=", 0.35, floor=0.65)
    return 0 if report([added]) else 1


if __name__ == "__main__":
    sys.exit(main())
