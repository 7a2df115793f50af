"""The shipped long-axis networks on real scans that they never saw."""

from cohort.pipeline.steps import Steps
from tests.figures import assert_hold
from tests.long_axis_figures import multiview_figures, validation_figures


def test_four_chamber_validation_frames(data, models):
    assert_hold(validation_figures(data, Steps(models)))


def test_the_multiview_study(data, models):
    assert_hold(multiview_figures(data, Steps(models)))
