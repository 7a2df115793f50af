"""`cohort export`."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from dask.system import CPU_COUNT
from tqdm import tqdm

from cohort.kernels.values import Array, usual_gap_mm
from cohort.storage.errors import UsageError
from cohort.storage.export.vtk import write_series
from cohort.storage.files import PathLike, replacing
from cohort.storage.inputs.nifti import write_nifti
from cohort.storage.store.folder import Store
from cohort.storage.store.visit_zarr import StoredVisit

MOST_THREADS = 8
STEMS = {"mask": "seg_sa", "image": "sa"}
FILES = {
    "mask": ("seg_sa.nii.gz", "seg_sa_completed.*"),
    "image": ("sa.nii.gz", "sa_completed.*"),
    "mesh": ("heart.pvd", "heart_[0-9][0-9][0-9].vtp"),
}


def write_stack(visit: StoredVisit, array: str, folder: Path) -> None:
    """The acquired slices; and, under another name, all slices with a list of the synthetic ones."""
    cine, stem = visit.cine(array), STEMS[array]
    with replacing(folder / f"{stem}.nii.gz") as draft:
        write_nifti(draft, cine)
    if new_mm := visit.about["imputed_z_mm"]:
        images, masks, is_imputed = visit.completed()
        affine = cine.affine.copy()
        affine[:, 3] += min(0, *new_mm) / cine.slice_spacing_mm * affine[:, 2]
        synthetic = np.flatnonzero(is_imputed).tolist()
        with replacing(folder / f"{stem}_completed.nii.gz") as draft:
            whole = replace(cine, pixels=masks if array == "mask" else images, affine=affine)
            write_nifti(draft, whole, f"synthetic slices: {synthetic}")
        (folder / f"{stem}_completed.json").write_text(json.dumps({"synthetic_slices": synthetic}))


def nearest_slice_is_imputed(visit: StoredVisit, points_mm: Array) -> Array:
    affine, acquired_mm = np.array(visit.about["affine"]), visit.array("z_mm")
    depths_mm = (points_mm - affine[:3, 3]) @ np.linalg.inv(affine)[2, :3] * usual_gap_mm(acquired_mm)
    slice_mm = np.append(acquired_mm, visit.about["imputed_z_mm"])
    return np.asarray(np.abs(depths_mm[..., None] - slice_mm).argmin(-1) >= len(acquired_mm))


def write_meshes(visit: StoredVisit, folder: Path) -> None:
    from cohort.kernels.shape.fit import patient_mesh  # Loads torch.

    if fit := visit.fit():
        time_ms = visit.array("time_ms")
        points, triangles, labels = patient_mesh(fit)
        labels["imputed"] = nearest_slice_is_imputed(visit, points).any(0).astype(int)
        write_series(
            folder, points, triangles, labels, np.arange(len(points)) if np.isnan(time_ms).any() else time_ms
        )


def remove_earlier(kind: str, folder: Path) -> None:
    for path in [path for pattern in FILES[kind] for path in folder.glob(pattern)]:
        path.unlink()


def export(
    out: PathLike,
    *,
    masks: PathLike | None = None,
    images: PathLike | None = None,
    meshes: PathLike | None = None,
    csv: PathLike | None = None,
    progress: bool = True,
) -> int:
    """Write each visit with values into `<folder>/<subject_id>[_<visit>]/`, and return how many there are."""
    wanted = {"mask": masks, "image": images, "mesh": meshes}
    targets = {kind: Path(folder) for kind, folder in wanted.items() if folder is not None}
    if not targets and csv is None:
        raise UsageError("nothing to export: give a folder for at least one kind of file")
    store = Store.open(out)

    def write(name: str) -> None:
        for kind, folder in targets.items():
            visit = StoredVisit(store.zarr_path(name))
            remove_earlier(kind, folder / name)
            write_meshes(visit, folder / name) if kind == "mesh" else write_stack(visit, kind, folder / name)

    with store.locked():
        method, names, without_values = store.about().get("method"), list[str](), list[str]()
        for record in store.records():
            if record.has_values and record.method != method:
                raise UsageError(f"the last run on {out} didn't finish: run it again, then export")
            for folder in targets.values():
                if Path(record.origin.location).parent.resolve() == (folder / record.name).resolve():
                    raise UsageError(f"exporting to {folder} would write into the input of {record.name}")
            (names if record.has_values else without_values).append(record.name)
        for name in without_values:
            for kind in targets.keys() - {"image"}:
                remove_earlier(kind, targets[kind] / name)
        if csv is not None:
            from cohort.storage.export.csv import export_csv

            export_csv(store, Path(csv))
        with ThreadPoolExecutor(min(CPU_COUNT, MOST_THREADS)) as pool:  # zlib releases the GIL.
            list(
                tqdm(
                    pool.map(write, names), total=len(names), unit="visit", disable=None if progress else True
                )
            )
    return len(names)
