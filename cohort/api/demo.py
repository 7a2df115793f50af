"""`cohort demo`: the real pipeline on phantom hearts."""

from pathlib import Path

import numpy as np
import pandas as pd

from cohort.api.report import report
from cohort.api.results import read_table
from cohort.api.run import run
from cohort.kernels.metrics.indices import global_indices
from cohort.kernels.values import Label
from cohort.storage.dicom.biobank_writer import FIRST_ID, cine_datasets, write_archive
from cohort.storage.errors import UsageError
from cohort.storage.files import PathLike
from cohort.storage.own_files import write_own
from cohort.storage.store.folder import Store
from cohort.synthetic.phantom import Phantom

PHANTOMS = 14  # Seven of each sex: a cell of the ranges needs five.
SHOWN = ("lv_edv_ml", "lv_ef_pct", "lv_mass_g", "rv_edv_ml", "rv_ef_pct")


def true_indices(phantom: Phantom) -> dict[str, float | None]:
    phases = [phantom.volumes_ml(contraction) for contraction in (0, 1)]
    volumes_ml = np.array([[phase.get(label, 0) for label in Label] for phase in phases])
    return global_indices(volumes_ml, phantom.heart_rate_bpm)


def made_up_covariates(phantoms: dict[str, Phantom]) -> pd.DataFrame:
    """The larger hearts are called male, and all are of one age group."""
    rng = np.random.default_rng(0)
    by_size = sorted(phantoms, key=lambda subject: phantoms[subject].radius_mm)
    is_male = np.arange(len(by_size)) >= len(by_size) / 2
    return pd.DataFrame(
        {
            "subject_id": by_size,
            "sex": np.where(is_male, "male", "female"),
            "age": rng.integers(55, 65, len(by_size)),
            "height_cm": rng.normal(164 + 13 * is_male, 5).round(),
            "weight_kg": rng.normal(68 + 14 * is_male, 7).round(),
        }
    )


def demo(out: PathLike = "demo", *, progress: bool = True) -> pd.DataFrame:
    """Run and report on phantoms, written into `out/synthetic-scans`. Returns measured beside true values."""
    phantoms = {str(FIRST_ID + seed): Phantom.random(seed) for seed in range(PHANTOMS)}
    scans = Path(out).absolute() / "synthetic-scans"
    if any(
        Path(record.origin.location).parent.name != scans.name for record in Store.create(Path(out)).records()
    ):
        raise UsageError(f"{out} holds real visits, and phantoms must not join them: choose another folder")
    for subject, phantom in phantoms.items():
        if not (path := scans / f"{subject}_20209_2_0.zip").exists():
            write_archive(path, cine_datasets(phantom.image()[0], subject))
    covariates = scans.with_name("synthetic-covariates.csv")
    write_own(covariates, made_up_covariates(phantoms).to_csv(index=False).encode())
    run(scans, out, covariates=covariates, progress=progress)
    report(out)
    table = read_table(out).set_index("subject_id").loc[list(phantoms)]
    truth = pd.DataFrame(map(true_indices, phantoms.values()), index=table.index)
    pairs = {
        label: frame[name] for name in SHOWN for label, frame in ((name, table), (f"true_{name}", truth))
    }
    return pd.DataFrame({"status": table["status"], **pairs})
