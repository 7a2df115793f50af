"""The Data Science Bowl's stacks, from their packed pictures, in the layout that `train` and `evaluate` read.

python -m tests.bowl DATA/bowl DESTINATION [--equalised]
"""

import argparse
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from cohort.kernels.values import Cine
from cohort.storage.inputs.labelled import OWN_LABELS, is_held_out
from cohort.storage.inputs.nifti import write_nifti

SIDE, FIELD_MM, FRAMES = 136, 184, 2
ADULT_YEARS = 18
# The pictures are histogram-equalised. These are an ordinary cine's values at even steps of rank.
CINE_VALUES = [0, 12, 28, 52, 80, 100, 124, 148, 172, 204, 244, 296, 360, 444, 552, 680, 1020]


def patients(folder):
    return pd.read_csv(folder / "patients.csv", index_col="subject_id")


def validation_adults(folder):
    everyone = patients(folder)
    return everyone[everyone.index.map(is_held_out) & (everyone["age"] >= ADULT_YEARS)]


def read_stack(folder, name, spacing_mm, equalised=False):
    """The cine, base first, and its LV cavity masks. A picture has a row for each frame, a column for each slice."""
    with zipfile.ZipFile(folder / "short-axis.zip") as archive:
        pixels, masks = (
            np.asarray(Image.open(archive.open(f"{name}.{ending}")), np.uint8)
            .reshape(FRAMES, SIDE, -1, SIDE)
            .transpose(2, 0, 1, 3)
            for ending in ("jpg", "png")
        )
    if not equalised:
        pixels = np.rint(np.interp(pixels, np.linspace(0, 255, len(CINE_VALUES)), CINE_VALUES)).astype(
            np.int16
        )
    pixel_mm = FIELD_MM / SIDE
    affine = np.diag([pixel_mm, pixel_mm, spacing_mm, 1])
    return Cine(pixels, (pixel_mm, pixel_mm), np.arange(len(pixels)) * spacing_mm, affine), masks


def write_stacks(folder, chosen, destination, equalised=False):
    for name, spacing_mm in chosen["spacing_mm"].items():
        cine, masks = read_stack(folder, name, spacing_mm, equalised)
        own = destination / (f"{name}-equalised" if equalised else name)
        own.mkdir(parents=True, exist_ok=True)
        write_nifti(own / "sa.nii.gz", cine)
        write_nifti(own / OWN_LABELS, replace(cine, pixels=masks))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("destination", type=Path)
    parser.add_argument(
        "--equalised",
        action="store_true",
        help="write training patients as packed, for `cohort train quality`",
    )
    options = parser.parse_args()
    everyone = patients(options.source)
    if options.equalised:  # They all fail in much the same way, so every second one is enough.
        everyone = everyone[~everyone.index.map(is_held_out)][::2]
    write_stacks(options.source, everyone, options.destination, options.equalised)
