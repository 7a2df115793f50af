"""Masks as editors save them. The NRRD headers follow 3D Slicer's developer guide and what ITK writes."""

import nibabel
import nrrd
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cohort.kernels.values import Cine, VisitError
from cohort.storage.inputs.mask_files import LPS_TO_RAS, read_mask_file


def drawing(seed=0):
    """A cine at any tilt, and (column, row, slice, frame) labels that stay clear of its edges."""
    rng = np.random.default_rng(seed)
    affine = np.eye(4)
    affine[:3, :3] = Rotation.random(rng=rng).as_matrix() * [1.4, 1.8, rng.choice([-10, 10])]
    affine[:3, 3] = rng.uniform(-100, 100, 3)
    labels = np.pad(rng.integers(4, size=(5, 6, 3, 2), dtype=np.uint8), [(2, 2), (2, 2), (1, 1), (0, 0)])
    return Cine(np.zeros((5, 2, 10, 9)), (1.8, 1.4), np.arange(5) * 10.0, affine), labels


def read(path, cine):
    return read_mask_file(path, cine).transpose(3, 2, 0, 1)


def write_nrrd(path, voxels, affine, list_axis=None, **fields):
    lps = LPS_TO_RAS @ affine
    directions, kinds = lps[:3, :3].T, ["domain"] * 3
    if list_axis is not None:
        directions = np.insert(directions, list_axis, np.nan, axis=0)
        kinds.insert(list_axis, "list")
    header = {"space": "left-posterior-superior", "space directions": directions, "space origin": lps[:3, 3]}
    nrrd.write(str(path), voxels, header | {"kinds": kinds} | fields)
    return path


def segments(*named):
    """From (name, layer, value)."""
    return {
        f"Segment{index}_{field}": str(content)
        for index, each in enumerate(named)
        for field, content in zip(("ID", "Name", "Layer", "LabelValue"), (index, *each), strict=True)
    }


@pytest.mark.parametrize("seed", range(12))
def test_any_order_direction_crop_and_type_gives_the_same_mask(seed, tmp_path):
    (cine, labels), rng = drawing(seed), np.random.default_rng(seed)
    image = nibabel.Nifti1Image(labels, cine.affine).slicer[seed % 3 : 8, 1:, seed % 2 :]
    image = image.as_reoriented(np.column_stack([rng.permutation(3), rng.choice([-1, 1], 3)]))
    voxels = np.asarray(image.dataobj).astype(["uint16", "int16", "float32"][seed % 3])
    nibabel.save(nibabel.Nifti1Image(voxels, image.affine), tmp_path / "a.nii.gz")
    np.testing.assert_array_equal(read(tmp_path / "a.nii.gz", cine), labels)
    sequence = write_nrrd(
        tmp_path / "a.seq.nrrd", voxels, image.affine, 3, **{"axis 3 index type": "numeric"}
    )
    np.testing.assert_array_equal(read(sequence, cine), labels)


def test_slicers_segments_go_by_their_names(tmp_path):
    cine, labels = drawing()
    frame = labels[..., 0]
    renumbered = np.array([0, 7, 1, 2], np.uint8)[frame]
    for names in (("Segment_1", "Segment_2", "Segment_3"), ("LV cavity", "LV myocardium", "right ventricle")):
        fields = segments(*zip(names, (0, 0, 0), (7, 1, 2), strict=True))
        path = write_nrrd(tmp_path / "a.seg.nrrd", renumbered, cine.affine, **fields)
        np.testing.assert_array_equal(read(path, cine), labels[..., :1])
    layers = np.stack([frame == 1, np.array([0, 1, 1, 2])[frame]]).astype(
        np.uint8
    )  # The wall is drawn filled.
    fields = segments(("LV", 0, 1), ("Myo", 1, 1), ("RV", 1, 2))
    path = write_nrrd(tmp_path / "b.seg.nrrd", layers, cine.affine, 0, **fields)
    np.testing.assert_array_equal(read(path, cine), labels[..., :1])


def test_itks_four_dimensions_of_space_are_frames(tmp_path):
    cine, labels = drawing()
    lps = LPS_TO_RAS @ cine.affine
    directions = np.eye(4)
    directions[:3, :3] = lps[:3, :3].T
    header = {"space dimension": 4, "space directions": directions, "space origin": [*lps[:3, 3], 0]}
    nrrd.write(str(tmp_path / "a.nrrd"), labels, header)
    np.testing.assert_array_equal(read(tmp_path / "a.nrrd", cine), labels)


@pytest.mark.parametrize("affine", [None, np.eye(4), np.diag([1.4, 1.8, 10, 1])])
def test_a_file_that_says_nothing_of_position_goes_by_its_shape(affine, tmp_path):
    cine, labels = drawing()
    nibabel.save(nibabel.Nifti1Image(labels, affine), tmp_path / "a.nii")
    np.testing.assert_array_equal(read(tmp_path / "a.nii", cine), labels)


def test_what_is_not_this_visits_mask_is_refused(tmp_path):
    cine, labels = drawing()
    shifted = cine.affine.copy()
    shifted[:3, 3] += 0.5 * shifted[:3, 0]
    wrong = [
        (labels, drawing(1)[0].affine, "another grid"),
        (labels, shifted, "another grid"),
        (labels.repeat(2, axis=0), cine.affine * [0.5, 1, 1, 1], "another grid"),
        (np.tile(labels, (2, 1, 1, 1)), cine.affine, "another grid"),
        (labels * 2, cine.affine, "unknown labels"),
        (labels / 2, cine.affine, "unknown labels"),
        (labels * 0, cine.affine, "no labels"),
    ]
    for voxels, affine, message in wrong:
        nibabel.save(nibabel.Nifti1Image(voxels, affine), tmp_path / "a.nii")
        with pytest.raises(VisitError, match=message):
            read(tmp_path / "a.nii", cine)
    for name in ("b.nii.gz", "b.nrrd", "b.mha"):
        (tmp_path / name).write_bytes(b"cut short")
        with pytest.raises(VisitError, match=f"unreadable mask: .*{name}"):
            read(tmp_path / name, cine)
