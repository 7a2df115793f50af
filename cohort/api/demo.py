"""`cohort demo`: the real pipeline on phantom hearts."""

from pathlib import Path

import numpy as np
import pandas as pd

from cohort.api.range_request import Request
from cohort.api.report import report_with_messages
from cohort.api.results import read_table
from cohort.api.run import run
from cohort.kernels.metrics.indices import global_indices
from cohort.kernels.values import Label
from cohort.storage.dicom.biobank_writer import write_archive
from cohort.storage.errors import UsageError
from cohort.storage.files import PathLike
from cohort.storage.own_files import write_own
from cohort.storage.store.folder import Store
from cohort.synthetic.demo_cohort import (
    PHANTOMS,
    long_axis_datasets,
    made_up_covariates,
    marked_datasets,
    stack_of,
)
from cohort.synthetic.phantom import Phantom

SHOWN = ("lv_edv_ml", "lv_ef_pct", "lv_mass_g", "rv_edv_ml", "rv_ef_pct", "mapse_mm")
ALSO_SHOWN = ["basal_slices_imputed", "reason"]


def true_indices(phantom: Phantom) -> dict[str, float | None]:
    phases = [phantom.volumes_ml(contraction) for contraction in (0, 1)]
    volumes_ml = np.array([[phase.get(label, 0) for label in Label] for phase in phases])
    return global_indices(volumes_ml, phantom.heart_rate_bpm) | {"mapse_mm": phantom.descent_mm(1)}


def write_inputs(scans: Path, covariates: Path) -> None:
    """Only what isn't there yet, so that nothing is ever replaced."""
    for subject in PHANTOMS:
        if not (short_axis := scans / f"{subject}_20209_2_0.zip").exists():
            write_archive(short_axis, marked_datasets(stack_of(subject), subject))
        if not (long_axis := scans / f"{subject}_20208_2_0.zip").exists():
            write_archive(long_axis, long_axis_datasets(subject))
    if not covariates.exists():
        write_own(covariates, made_up_covariates(PHANTOMS).to_csv(index=False).encode())


def demo(out: PathLike = "demo", *, progress: bool = True) -> pd.DataFrame:
    """Run and report on synthetic hearts. One lacks its base and is completed; one is spoilt and is flagged.

    Args:
        out: The output folder. The scans are written into its `synthetic-scans`.
        progress: Whether to show a progress bar on a terminal.

    Returns:
        A row for each phantom, with measured beside true values.
    """
    scans = Path(out).absolute() / "synthetic-scans"
    if any(
        Path(record.origin.location).parent.name != scans.name for record in Store.create(Path(out)).records()
    ):
        raise UsageError(f"{out} holds real visits, and phantoms must not join them: choose another folder")
    covariates = scans.with_name("synthetic-covariates.csv")
    write_inputs(scans, covariates)
    run(scans, out, covariates=covariates, progress=progress)
    report_with_messages(out, None, Request())
    table = read_table(out).set_index("subject_id").loc[list(PHANTOMS)]
    truth = pd.DataFrame(map(true_indices, PHANTOMS.values()), index=table.index)
    pairs = {
        label: frame[name] for name in SHOWN for label, frame in ((name, table), (f"true_{name}", truth))
    }
    return pd.DataFrame({"status": table["status"], **pairs}).join(table[ALSO_SHOWN])
