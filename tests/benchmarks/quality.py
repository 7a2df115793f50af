"""Quality control on sound and spoilt scans that no model saw. Exits 1 if a figure falls through its floor."""

import argparse
import os
import sys
from itertools import cycle, islice
from pathlib import Path
from statistics import mean

from cohort.evaluation.quality import (
    ALL,
    MASKS,
    SOUND,
    SPOILT_PER_SUBJECT,
    TRAINED_ON,
    UNSEEN,
    quality_outcomes,
    scan_outcomes,
    summary,
)
from cohort.kernels.networks.runtime import one_thread
from cohort.pipeline.model_files import SHIPPED
from cohort.pipeline.models import load_models
from cohort.pipeline.settings import Settings
from cohort.storage.inputs.discovery import discover
from cohort.storage.inputs.labelled import is_held_out, labelled_folders, read_reference
from cohort.synthetic.spoilers import images, mishaps, timing
from cohort.synthetic.spoilt_scans import WHOLE_BEAT_SPOILERS
from tests.figures import Figure, report

# ACDC's two frames can't show these faults, or not in all their forms.
FAULTS_OF_TIME = (*WHOLE_BEAT_SPOILERS, timing.slice_out_of_time, timing.frozen_slice, timing.no_motion)
# A spoilt basal slice may pass for atrium, so these are also measured there alone.
BASAL_FAULTS_OF_TIME = (timing.slice_out_of_time, timing.slice_a_little_late, timing.frozen_slice)
BASAL_FAULTS = (
    images.dark_patch,
    images.band_in_slice,
    images.half_slice_dark,
    images.noisy_slice,
    images.ghosted_slice,
    images.striped_slice,
    timing.slice_out_of_time,
    timing.frozen_slice,
    mishaps.speckled_slice,
    mishaps.saturated_slice,
    mishaps.streaked_slice,
)
BASAL_FAULTS_EACH = 4


def printed(title, outcomes):
    table = summary(outcomes)
    print(title, table.round(1).to_string(), sep="\n", end="\n\n", flush=True)
    return table


def ok_and_wrong_pct(outcomes):
    return 100 * mean(each.is_ok and each.is_wrong for each in outcomes if each.group != SOUND)


def acdc_figures(references, models, spoilt_each):
    table = printed("ACDC's validation patients", quality_outcomes(references, models, spoilt_each))
    flagged_pct, missed_pct = table["not_ok_pct"][SOUND], table["ok_and_wrong_pct"][:, ALL]
    flagged_by_diagnosis = (flagged_pct * table["scans"][SOUND] / 100).drop(ALL)
    return [
        Figure("Sound scans flagged, %", flagged_pct[ALL], "<=", 5),
        Figure("Sound scans flagged, most of one diagnosis", flagged_by_diagnosis.max(), "<=", 1),
        Figure("Spoilt, ok and wrong, % of kinds trained on", missed_pct[TRAINED_ON], "<=", 3, floor=5.6),
        Figure("Spoilt, ok and wrong, % of other kinds", missed_pct[UNSEEN], "<=", 3, floor=2.2),
        Figure("Failed masks that are ok, %", missed_pct[MASKS], "<=", 5, floor=1.7),
    ]


def basal_figures(references, models):
    kinds, outcomes = cycle(BASAL_FAULTS), []
    for each in references:
        spoilers = list(islice(kinds, BASAL_FAULTS_EACH))
        outcomes += scan_outcomes(each.subject, each.cine, models, spoilers, at_base=True)
    printed("The same patients, spoilt in the basal slice", outcomes)
    return [Figure("Spoilt at the base, ok and wrong, %", ok_and_wrong_pct(outcomes), "<=", 3, floor=5.3)]


def whole_cine_figures(data, models):
    anywhere, basal = [], []
    for folder in ("sunnybrook/studies", "multiview"):
        for source in discover(data / folder).sources:
            subject, cine = source.subject_id, source.read().stack
            anywhere += scan_outcomes(subject, cine, models, FAULTS_OF_TIME)
            basal += scan_outcomes(subject, cine, models, BASAL_FAULTS_OF_TIME, at_base=True)
    printed("Whole cines", anywhere)
    printed("Whole cines, spoilt in the basal slice", basal)
    flagged = sum(not each.is_ok for each in anywhere if each.group == SOUND)
    return [
        Figure("Whole cines: sound ones flagged", flagged, "<=", 0),
        Figure(
            "Whole cines: spoilt, ok and wrong, %", ok_and_wrong_pct(anywhere + basal), "<=", 3, floor=1.7
        ),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, default=SHIPPED)
    parser.add_argument("--spoilt-each", type=int, default=SPOILT_PER_SUBJECT, help="scans for each patient")
    options = parser.parse_args()
    if "COHORT_DATA" not in os.environ:
        parser.error("set COHORT_DATA to the folder that holds acdc/, sunnybrook/ and multiview/")
    data, settings = Path(os.environ["COHORT_DATA"]), Settings(options.models)
    models = load_models(settings, settings.provenance()["method"])
    references = [read_reference(path) for path in labelled_folders(data / "acdc") if is_held_out(path.name)]
    with one_thread():
        figures = acdc_figures(references, models, options.spoilt_each)
        figures += basal_figures(references, models) + whole_cine_figures(data, models)
    return 0 if report(figures) else 1


if __name__ == "__main__":
    sys.exit(main())
