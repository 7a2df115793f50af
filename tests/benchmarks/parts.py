"""The command line of the benchmarks that score models on real scans."""

import argparse
import os
import tempfile
from pathlib import Path

from cohort.kernels.networks.runtime import one_thread
from tests.figures import report


def run_parts(description, *parts):
    """Each part takes the data's folder, the models' and one for scratch, and returns figures. Gives the exit code."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--models", type=Path)
    parser.add_argument("--parts", nargs="+", choices=by_name, default=list(by_name))
    options = parser.parse_args()
    if "COHORT_DATA" not in os.environ:
        parser.error("set COHORT_DATA to the folder that holds acdc/, bowl/, sunnybrook/ and multiview/")
    data = Path(os.environ["COHORT_DATA"])
    with tempfile.TemporaryDirectory() as scratch, one_thread():  # As in the workers.
        holds = [report(by_name[name](data, options.models, Path(scratch))) for name in options.parts]
    return 0 if all(holds) else 1
