"""`cohort check-gpu`: do CUDA and the CPU give the same indices, and how fast is each?"""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cohort.api.results import read_table
from cohort.api.run import Inputs, run
from cohort.storage.errors import UsageError
from cohort.storage.tables.columns import GLOBAL_INDICES

MOST_VOLUME_PCT, MOST_EF_POINTS = 0.5, 0.3


@dataclass(frozen=True)
class DeviceCheck:
    """`differences` has a row for each index: in points for EF, else in per cent of the reference."""

    differences: pd.DataFrame
    visits_per_s: dict[str, float]
    same_statuses: bool

    @property
    def agrees(self) -> bool:
        gaps = self.differences
        return self.same_statuses and bool((gaps["mean_absolute"] <= gaps["limit"]).all())

    def __str__(self) -> str:
        rates = [
            f"{name}: {rate:.2f} visits a second, with start-up" for name, rate in self.visits_per_s.items()
        ]
        verdict = "They agree." if self.agrees else "They DON'T agree."
        statuses = [] if self.same_statuses else ["Some visits have different statuses."]
        return "\n".join(
            [self.differences.to_string(float_format="{:.3f}".format), *rates, *statuses, verdict]
        )


def check_gpu(
    inputs: Inputs, *, device: str = "cuda", workers: int | None = None, progress: bool = True
) -> DeviceCheck:
    """Run `inputs` on `device` in its fastest precision, and again on the CPU in float32.

    Args:
        inputs: A few scans, in any form that `run` takes. Nothing is kept of either run.
        device: The device to check: "cuda", or "cpu" to check the CPU's fastest precision.
        workers: How many visits run side by side; by default as many as cores and memory allow.
        progress: Whether to show progress bars on standard error.

    Returns:
        The differences between the two runs, their rates, and whether they agree.
    """
    tables, rates = [], {}
    for where, precision in ((device, "auto"), ("cpu", "float32")):
        with tempfile.TemporaryDirectory(prefix="cohort-") as scratch:
            start, out = time.perf_counter(), Path(scratch)
            outcome = run(inputs, out, device=where, precision=precision, workers=workers, progress=progress)
            if not outcome.tally.with_values:
                raise UsageError(f"no visit could be measured on {where}:\n{outcome.tally}")
            tables.append(table := read_table(out))
            rates[f"{where} {table['precision'].mode()[0]}"] = outcome.measured / (
                time.perf_counter() - start
            )
    return DeviceCheck(differences_between(*tables), rates, tables[0]["status"].equals(tables[1]["status"]))


def differences_between(tested: pd.DataFrame, reference: pd.DataFrame) -> pd.DataFrame:
    """Of two tables of the same visits."""
    rows = {}
    for column in (column for column in GLOBAL_INDICES if "_sv_" not in column.name):
        found, expected = tested[column.name], reference[column.name]
        if column.unit == "%":
            gaps, limit = found - expected, MOST_EF_POINTS
        else:
            gaps, limit = 100 * (found / expected - 1), MOST_VOLUME_PCT
        rows[column.name] = gaps.mean(), gaps.abs().mean(), limit
    return pd.DataFrame.from_dict(rows, "index", columns=["bias", "mean_absolute", "limit"])
