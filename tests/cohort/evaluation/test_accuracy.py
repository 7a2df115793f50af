"""The shipped weights on real hearts that they never saw."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cohort
from cohort.storage.inputs import nifti
from cohort.storage.inputs.labelled import is_held_out, labelled_folders, read_reference
from cohort.storage.tables.columns import GLOBAL_INDICES
from tests.accuracy_figures import acdc_figures
from tests.figures import assert_hold
from tests.studies import measure_here


@pytest.fixture(scope="module")
def evaluation(data):
    return cohort.evaluate(data, parts=["mesh"])


def test_validation_patients(evaluation):
    assert len(evaluation.subjects) == 20 and evaluation.seen_in_training == 80
    assert_hold(acdc_figures(evaluation.subjects))


def test_meshes_follow_the_experts_contours(evaluation):
    mesh = evaluation.tables["mesh"]["mean"]
    assert mesh["fitted"] == 1
    for surface, most_mm in {"lv_endo": 1.2, "lv_epi": 1.2, "rv_endo": 1.8}.items():
        assert mesh[f"mesh_{surface}_contour_distance_mm"] <= most_mm


def test_one_patient_cut(data):
    """All 20 take minutes, and are the accuracy benchmark's."""
    tables = cohort.evaluate(data / "acdc/patient045", parts=["completion"]).tables
    assert (tables["detection"]["mean"][:, "lv_edv_error_fall_pct"] > 0).all()
    first = tables["synthetic_slices"].xs(1, level="slice")
    assert first["correlation"].mean() > first["repeat_correlation"].mean()


@pytest.mark.parametrize("turn", [lambda pixels: pixels[::-1], lambda pixels: pixels.swapaxes(2, 3)])
def test_reversed_or_transposed_gives_the_same_indices(turn, data, evaluation, tmp_path):
    for folder in labelled_folders(data):
        if is_held_out(folder.name):
            cine = read_reference(folder).cine
            (tmp_path / "in" / folder.name).mkdir(parents=True)
            nifti.write_nifti(
                tmp_path / "in" / folder.name / "sa.nii.gz", replace(cine, pixels=turn(cine.pixels))
            )
    turned = pd.DataFrame(
        record.indices for record in measure_here(tmp_path / "in", tmp_path / "out").values()
    )
    names = [column.name for column in GLOBAL_INDICES]
    np.testing.assert_allclose(turned[names], evaluation.subjects[names], rtol=1e-4)


def test_sunnybrook(data, tmp_path):
    cohort.run(data / "sunnybrook/studies", tmp_path)
    ours, theirs = cohort.read_table(tmp_path), pd.read_csv(data / "sunnybrook/volumes.csv")
    assert ours["subject_id"].tolist() == theirs["subject"].tolist()
    np.testing.assert_allclose(ours["lv_edv_ml"], theirs["edv_ml"], rtol=0.15)
    assert (ours["lv_ef_pct"] - theirs["ef_pct"]).abs().mean() <= 7
