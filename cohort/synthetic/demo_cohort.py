"""The demo's phantoms, their scans and their made-up covariates."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pydicom

from cohort.kernels.values import KINDS, Cine
from cohort.storage.dicom.biobank_writer import FIRST_ID, cine_datasets
from cohort.storage.tables.columns import SYNTHETIC_SCANNER
from cohort.synthetic.cuts import cut, kept_slices
from cohort.synthetic.phantom import Phantom
from cohort.synthetic.phantom_views import long_axis_view
from cohort.synthetic.spoilers.original import Original
from cohort.synthetic.spoilers.timing import two_beats
from cohort.synthetic.spoilt_scans import spoilt

# Seven of each sex besides the spoilt one: a cell of the ranges needs five.
PHANTOMS = {str(FIRST_ID + seed): Phantom.whole(seed) for seed in range(15)}
*_, CUT_SHORT, MISTRIGGERED = PHANTOMS
FRAMES, MISSING_SLICES = 12, 2
FIRST_LONG_AXIS_SERIES = 100


def marked_datasets(cine: Cine, subject: str) -> Iterator[pydicom.Dataset]:
    """Their scanner's name makes any report on them say that they are synthetic."""
    for dataset in cine_datasets(cine, subject):
        dataset.Manufacturer = SYNTHETIC_SCANNER
        yield dataset


def long_axis_datasets(subject: str) -> Iterator[pydicom.Dataset]:
    for series, kind in enumerate(KINDS, FIRST_LONG_AXIS_SERIES):
        cine, _ = long_axis_view(PHANTOMS[subject], kind, FRAMES)
        yield from cine_datasets(cine, subject, f"CINE_segmented_LAX_{kind}", series)


def stack_of(subject: str) -> Cine:
    cine, masks = PHANTOMS[subject].image(FRAMES)
    if subject == CUT_SHORT:
        kept = kept_slices(masks[:, 0], "base", MISSING_SLICES)
        assert kept
        return cut(cine, kept)
    if subject == MISTRIGGERED:
        return spoilt(two_beats, Original(cine, masks, np.random.default_rng(0)))
    return cine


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
