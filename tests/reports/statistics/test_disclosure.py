"""Attempts to recover a hidden count from all that the report is told."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from cohort.reports.statistics.counts import blurred_sum
from cohort.reports.statistics.disclosure import COUNTS, shareable
from cohort.reports.statistics.ranges import compute_ranges
from cohort.reports.statistics.selection import Options
from cohort.storage.tables.index_tables import Measured

FEW = (1, 2, 3, 4)
USUAL = {
    **{"visit": 2, "status": "ok", "causes": None, "decision": "", "corrected": False, "lv_edv_ml": 150.0},
    **{"dicom_sex": "male", "dicom_age_years": 60.0, "basal_slices_missing": 0, "apical_slices_missing": 0},
}
HIDDEN_KINDS = {
    "failed": {"status": "failed", "causes": "unreadable", "basal_slices_missing": None},
    "a rare cause": {"status": "flagged", "causes": "lost frames", "apical_slices_missing": 0},
    "rejected": {"decision": "rejected"},
    "of unknown sex": {"dicom_sex": None},
    "a suppressed cell": {"dicom_age_years": 90.0},
}
FLAGGED = {"status": "flagged", "causes": "doubtful contours"}


def content_of(*groups):
    rows = [USUAL | changes for count, changes in groups for _ in range(count)]
    visits = pd.DataFrame(rows).assign(subject_id=[str(9_000_000 + n) for n in range(len(rows))])
    return shareable(compute_ranges(Measured(visits, (), None, {}, [], True), [], Options()))


def all_counts(content):
    return {name: getattr(content, name)[column].fillna(-1).tolist() for name, column in COUNTS.items()}


@pytest.mark.parametrize("kind", HIDDEN_KINDS)
def test_every_value_of_a_hidden_count_gives_the_same_report(kind):
    """An attacker who knows everything else, and tries 1 to 4 against the report, can rule none out."""
    rng = np.random.default_rng(len(kind))
    women, flagged = (rng.integers(5, 30), {"dicom_sex": "female"}), (rng.integers(5, 10), FLAGGED)
    reports = [all_counts(content_of((111, {}), women, flagged, (n, HIDDEN_KINDS[kind]))) for n in FEW]
    assert all(report == reports[0] for report in reports)
    assert all(count % 5 == 0 for counts in reports[0].values() for count in counts if count != -1)


def test_a_hidden_row_of_coverage_is_not_the_total_minus_the_rest():
    short = {"basal_slices_missing": 1}
    reports = [
        all_counts(content_of((60 - n, {}), (12, short), (n, {"basal_slices_missing": 2}))) for n in FEW
    ]
    assert all(report == reports[0] for report in reports) and -1 in reports[0]["coverage"]


@pytest.mark.parametrize("cells", [1, 2, 3, 4, 5])
def test_no_total_tells_anything_certain_of_any_hidden_cell(cells):
    fitting = {}
    for hidden in product(FEW, repeat=cells):
        total = blurred_sum([7, 0, *hidden])
        assert abs(total - 7 - sum(hidden)) <= 3
        fitting.setdefault(total, []).append(hidden)
    for candidates in fitting.values():
        assert all(set(values) == set(FEW) for values in zip(*candidates, strict=True))


def test_a_hidden_total_hides_its_parts():
    content = content_of(
        *((1, HIDDEN_KINDS[kind]) for kind in ("failed", "rejected", "of unknown sex")), (1, {})
    )
    assert content.flow["visits"].isna().all()


def test_counts_are_exact_where_nothing_is_hidden_and_causes_count_as_status_does():
    both = {"status": "flagged", "causes": "doubtful contours; lost frames"}
    content = content_of(
        (31, {}), (6, FLAGGED), (7, both | {"decision": "accepted"}), (8, {"corrected": True})
    )
    assert not content.is_rounded and content.corrected["visits"].item() == 8
    assert content.causes[["cause", "visits"]].values.tolist() == [
        ["any cause", 13],
        ["doubtful contours", 13],
        ["lost frames", 7],
    ]
    assert content.flow.query("visits > 0")["visits"].tolist() == [52, 6, 46, 7, 8]
