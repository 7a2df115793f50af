"""A quick guard of completion on real hearts that the weights never saw. The benchmark has all of them."""

import numpy as np

from cohort.kernels.completion.complete import complete
from cohort.kernels.completion.shortfall import Landmarks
from cohort.kernels.segmentation.locate import locate
from cohort.kernels.segmentation.segment import segment
from cohort.storage.inputs.labelled import read_reference
from cohort.synthetic.cuts import cut, kept_slices
from tests import bowl
from tests.figures import Figure, assert_hold

CUT_SLICES = 2


def stacks(data):
    """The first validation patient of two diagnoses, and the Bowl's first two adults whose stacks pass the base."""
    for name in ("patient005", "patient065"):
        reference = read_reference(data / "acdc" / name)
        yield reference.cine, reference.masks
    adults = bowl.validation_adults(data / "bowl")
    for name, spacing_mm in adults.loc[adults["empty_past_base"] > 0, "spacing_mm"][:2].items():
        yield bowl.read_stack(data / "bowl", name, spacing_mm)


def acquired_and_completed_ml(cine, models):
    found = segment(cine, locate(cine, models.locator), models.segmenter)
    completion = complete(found.heart, models.coverage, models.cascade, Landmarks(found.seen_planes_mm))
    return found.heart.lv_curve.max(), completion.heart.lv_curve.max()


def test_whole_stacks_stay_and_short_ones_get_their_volume_back(data, models):
    errors_ml = {"whole": [], "base": [], "apex": []}
    for cine, masks in stacks(data):
        true_ml, completed_ml = acquired_and_completed_ml(cine, models)
        errors_ml["whole"].append(completed_ml - true_ml)
        for end in ("base", "apex"):
            short = cut(cine, kept_slices(masks[:, 0], end, CUT_SLICES))
            errors_ml[end].append(np.subtract(acquired_and_completed_ml(short, models), true_ml))
    figures = [Figure("Change in whole stacks' LVEDV, mL", np.abs(errors_ml["whole"]).mean(), "<=", 2)]
    for end, target_pct, floor_pct in (("base", 75, 60), ("apex", 65, 65)):
        left_ml, completed_ml = np.abs(errors_ml[end]).sum(0)
        removed_pct = 100 * (1 - completed_ml / left_ml)
        figures.append(Figure(f"Error removed at the {end}, %", removed_pct, ">=", target_pct, floor_pct))
    print(*figures, sep="\n")
    assert_hold(figures)
