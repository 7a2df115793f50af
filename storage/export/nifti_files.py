"""A stored visit as NIfTI files, by name. ukbb_cardiac's names are kept."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import deflate
import nibabel
import numpy as np

from cohort.kernels.values import Array, Cine, Label, slabs_mm
from cohort.storage.inputs.nifti import write_nifti
from cohort.storage.store.visit_zarr import StoredVisit

Files = dict[str, bytes]
STEMS = {"mask": "seg_sa", "image": "sa"}
SHARES = "seg_sa_shares.json"
GZIP_LEVEL = 1


def nifti_bytes(cine: Cine, description: str = "") -> bytes:
    """libdeflate is faster than the zlib that nibabel would use."""
    with tempfile.TemporaryDirectory(prefix="cohort-") as scratch:
        write_nifti(path := Path(scratch, "plain.nii"), cine, description)
        content = path.read_bytes()
    if cine.pixels.shape[1] == 1:  # 3D Slicer refuses a fourth axis.
        content = nibabel.squeeze_image(nibabel.Nifti1Image.from_bytes(content)).to_bytes()
    return bytes(deflate.gzip_compress(content, GZIP_LEVEL))


def stack_files(visit: StoredVisit, array: str, phases: dict[str, int]) -> Files:
    """The acquired slices; and, under another name, all slices with a list of the synthetic ones.

    `phases` names frames, such as ED, that also get a file each, for editors that take three dimensions only.
    """
    if array not in visit.group:
        return {}
    cine, stem = visit.cine(array), STEMS[array]
    files = {f"{stem}.nii.gz": nifti_bytes(cine)}
    for phase, frame in phases.items():
        still = replace(cine, pixels=cine.pixels[:, [frame]], time_ms=None)
        files[f"{stem}_{phase}.nii.gz"] = nifti_bytes(still, f"frame {frame}")
    if new_mm := visit.about["imputed_z_mm"]:
        images, masks, is_imputed = visit.completed()
        affine = cine.affine.copy()
        affine[:, 3] += min(0, *new_mm) / cine.slice_spacing_mm * affine[:, 2]
        synthetic = np.flatnonzero(is_imputed).tolist()
        whole = replace(cine, pixels=masks if array == "mask" else images, affine=affine)
        files[f"{stem}_completed.nii.gz"] = nifti_bytes(whole, f"synthetic slices: {synthetic}")
        files[f"{stem}_completed.json"] = json.dumps({"synthetic_slices": synthetic}).encode()
    return files


def shares_file(visit: StoredVisit) -> Files:
    """All that it takes to get the `_acquired_` volumes from `seg_sa.nii.gz`."""
    if (shares := visit.slice_shares()) is None:
        return {}
    by_label = {
        str(label.value): shares[..., label].astype(float).round(5).tolist() for label in Label if label
    }
    content = {
        "volume_ml": "sum over slices of voxels * pixel_area_mm2 * slab_mm[slice] * shares[label][slice][frame] / 1000",
        "pixel_area_mm2": float(np.prod(visit.about["pixel_mm"])),
        "slab_mm": slabs_mm(visit.array("z_mm")).tolist(),
        "shares": by_label,
    }
    return {SHARES: json.dumps(content).encode()}


def long_axis_files(visit: StoredVisit, array: str) -> Files:
    """Each view that was recognised, on its own grid. A second view of one kind is `la_4ch_2`."""
    if not (masks := visit.long_axis_masks()):
        return {}
    views, kinds, files = visit.long_axes(), list[str](), {}
    for mask in masks:
        kinds.append(mask.kind)
        stem = f"la_{mask.kind}" + (f"_{kinds.count(mask.kind)}" if kinds.count(mask.kind) > 1 else "")
        if array == "mask":
            files[f"seg_{stem}.nii.gz"] = nifti_bytes(replace(views[mask.view], pixels=mask.masks[None]))
        else:
            files[f"{stem}.nii.gz"] = nifti_bytes(views[mask.view])
    return files


def mask_files(visit: StoredVisit, phases: dict[str, int]) -> Files:
    return stack_files(visit, "mask", phases) | shares_file(visit) | long_axis_files(visit, "mask")


def image_files(visit: StoredVisit, phases: dict[str, int]) -> Files:
    return stack_files(visit, "image", phases) | long_axis_files(visit, "image")


def label_files(visit: StoredVisit, labels: Array, dropped_slices: tuple[int, ...]) -> Files:
    """What `cohort train` reads. A slice that was left out is in neither file: it would pass for one with no heart."""
    cine = visit.cine()
    kept = [index for index in range(len(labels)) if index not in dropped_slices]
    affine = cine.affine.copy()
    affine[:, 3] += kept[0] * affine[:, 2]
    stacks = {"sa.nii.gz": cine.pixels, "label_sa.nii.gz": labels}
    return {
        name: nifti_bytes(replace(cine, pixels=stack[kept], affine=affine)) for name, stack in stacks.items()
    }
