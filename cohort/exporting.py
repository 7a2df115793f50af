"""`cohort export`."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dask.system import CPU_COUNT
from tqdm import tqdm

from cohort.results import PathLike
from cohort.storage.errors import UsageError
from cohort.storage.files import replacing
from cohort.storage.nifti import write_nifti
from cohort.storage.store import Store
from cohort.storage.visit_zarr import StoredVisit

MOST_THREADS = 8


def export(
    out: PathLike, *, masks: PathLike | None = None, images: PathLike | None = None, progress: bool = True
) -> int:
    """Write `<folder>/<subject_id>[_<visit>]/seg_sa.nii.gz` or `sa.nii.gz` for each visit with values.

    Returns how many visits were written.
    """
    wanted = [("mask", masks, "seg_sa.nii.gz"), ("image", images, "sa.nii.gz")]
    targets = [(array, Path(folder), file) for array, folder, file in wanted if folder is not None]
    if not targets:
        raise UsageError("nothing to export: give a folder for the masks, the images or both")
    store = Store.open(Path(out))

    def write(name: str) -> None:
        visit = StoredVisit(store.zarr_path(name))
        for array, folder, file in targets:
            cine = visit.cine(array)
            with replacing(folder / name / file) as draft:
                write_nifti(draft, cine)

    with store.locked():
        method, names = store.about().get("method"), []
        for record in store.records():
            if not record.has_values:
                if masks is not None and record.stored:
                    (Path(masks) / record.name / "seg_sa.nii.gz").unlink(missing_ok=True)
            elif record.method == method:
                names.append(record.name)
            else:
                raise UsageError(f"the last run on {out} didn't finish: run it again, then export")
        with ThreadPoolExecutor(min(CPU_COUNT, MOST_THREADS)) as pool:  # zlib releases the GIL.
            list(
                tqdm(
                    pool.map(write, names), total=len(names), unit="visit", disable=None if progress else True
                )
            )
    return len(names)
