"""`cohort example`: the tutorial's study, with the faults that a real one has."""

from dataclasses import replace
from pathlib import Path

from cohort.kernels.values import Cine
from cohort.storage.dicom.biobank_writer import FIRST_ID, write_archive
from cohort.storage.files import PathLike
from cohort.storage.store.folder import check_unused
from cohort.synthetic.cuts import cut, kept_slices
from cohort.synthetic.demo_cohort import FRAMES, MISSING_SLICES, made_up_covariates, marked_datasets
from cohort.synthetic.phantom import Phantom

PEOPLE = 14
LACKS_BASE, HAS_BLANK_SLICE, IS_CUT_SHORT = "9000003", "9000007", "9000012"
BLANK_SLICE = 4


def cine_of(subject_id: str, phantom: Phantom) -> Cine:
    cine, masks = phantom.image(FRAMES)
    if subject_id == LACKS_BASE and (kept := kept_slices(masks[:, 0], "base", MISSING_SLICES)):
        return cut(cine, kept)
    if subject_id == HAS_BLANK_SLICE:
        pixels = cine.pixels.copy()
        pixels[BLANK_SLICE] = 0
        return replace(cine, pixels=pixels)
    return cine


def example(folder: PathLike) -> Path:
    """Write a small study of synthetic hearts to practise on: `scans/` and `people.csv`. See docs/tutorial.md.

    Args:
        folder: Where it goes: a new or empty folder.

    Returns:
        That folder.
    """
    check_unused(root := Path(folder))
    phantoms = {str(FIRST_ID + seed): Phantom.random(seed) for seed in range(PEOPLE)}
    for subject_id, phantom in phantoms.items():
        path = root / "scans" / f"{subject_id}_20209_2_0.zip"
        write_archive(path, marked_datasets(cine_of(subject_id, phantom), subject_id))
        if subject_id == IS_CUT_SHORT:
            path.write_bytes(path.read_bytes()[:100_000])
    made_up_covariates(phantoms).sort_values("subject_id").to_csv(root / "people.csv", index=False)
    return root
