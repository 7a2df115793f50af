"""`cohort demo`: the real pipeline on phantom hearts."""

from pathlib import Path

import numpy as np
import pandas as pd

from cohort.kernels.measure import global_indices
from cohort.kernels.values import Label
from cohort.phantom import Phantom
from cohort.results import PathLike, read_table
from cohort.running import run
from cohort.storage.biobank_writer import FIRST_ID, cine_datasets, write_archive
from cohort.storage.errors import UsageError
from cohort.storage.store import Store

PHANTOMS = 10
SHOWN = ("lv_edv_ml", "lv_ef_pct", "lv_mass_g", "rv_edv_ml", "rv_ef_pct")


def true_indices(phantom: Phantom) -> dict[str, float | None]:
    phases = [phantom.volumes_ml(contraction) for contraction in (0, 1)]
    volumes_ml = np.array([[phase.get(label, 0) for label in Label] for phase in phases])
    return global_indices(volumes_ml, phantom.heart_rate_bpm)


def demo(out: PathLike = "demo", *, progress: bool = True) -> pd.DataFrame:
    """Write phantoms as archives into `out/synthetic-scans`, and return measured beside true values."""
    phantoms = {str(FIRST_ID + seed): Phantom.random(seed) for seed in range(PHANTOMS)}
    scans = Path(out).absolute() / "synthetic-scans"
    if any(
        Path(record.origin.location).parent.name != scans.name for record in Store.create(Path(out)).records()
    ):
        raise UsageError(f"{out} holds real visits, and phantoms must not join them: choose another folder")
    for subject, phantom in phantoms.items():
        if not (path := scans / f"{subject}_20209_2_0.zip").exists():
            write_archive(path, cine_datasets(phantom.image()[0], subject))
    run(scans, out, progress=progress)
    table = read_table(out).set_index("subject_id").loc[list(phantoms)]
    truth = pd.DataFrame(map(true_indices, phantoms.values()), index=table.index)
    pairs = {
        label: frame[name] for name in SHOWN for label, frame in ((name, table), (f"true_{name}", truth))
    }
    return pd.DataFrame({"status": table["status"], **pairs})
