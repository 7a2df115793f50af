"""`cohort train coverage`. The regressions learn from detectors and segmenters that never saw the subject."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from torch import Tensor

from cohort.kernels.completion.detector import Detector, end_view, seen_levels_mm
from cohort.kernels.completion.shortfall import MOST_IMPUTED
from cohort.kernels.geometry.heart import ENDS, End
from cohort.kernels.networks.runtime import BatchRunner
from cohort.kernels.networks.weights import Weights, prefixed
from cohort.storage.errors import UsageError
from cohort.training.coverage_fit import LV_AT_ED, Case, Outcome, fit_end
from cohort.training.crossfit import cross_fitted
from cohort.training.cut_stacks import cut_stacks
from cohort.training.detector_trainer import STEPS, DetectorTrainer
from cohort.training.slice_levels import CAVITY_DRAWN, levelled_subjects, names_of
from cohort.training.slice_runs import SliceBank
from cohort.training.training_run import TrainingRun

FOLDS = 3


def trained_detector(training: TrainingRun, bank: SliceBank, fold: int | None) -> Detector:
    """One that never saw that fold's subjects."""
    left_out = [each.subject.name for each in bank.subjects if each.subject.group % FOLDS == fold]
    trainer = DetectorTrainer(bank, left_out, training.steps or STEPS)
    training.work_through("detector" if fold is None else f"detector{fold}", trainer)
    return trainer.network


def cut_cases(training: TrainingRun, bank: SliceBank) -> dict[End, list[Case]]:
    detectors = [
        BatchRunner(trained_detector(training, bank, fold), training.device) for fold in range(FOLDS)
    ]
    by_name, locator = {each.subject.name: each for each in bank.subjects}, training.locator()
    cases: dict[End, list[Case]] = {end: [] for end in ENDS}
    for subject, segmenter in cross_fitted(training, CAVITY_DRAWN):
        if subject.name in by_name:
            fold = subject.group % FOLDS
            for stack in cut_stacks(by_name[subject.name], locator, segmenter):
                seen_mm = seen_levels_mm(detectors[fold], end_view(stack.heart), stack.end)
                cases[stack.end].append(Case.of(stack, seen_mm, fold))
    for end, of_end in cases.items():
        plain = [case for case in of_end if case.is_short or case.is_whole]
        if len({(case.fold, case.is_short) for case in plain}) < 2 * FOLDS:
            raise UsageError(
                f"too few stacks could be segmented whole and cut at the {end}: give more subjects whose "
                "stacks reach that end, or more steps"
            )
    return cases


def figures(outcomes: Sequence[Outcome]) -> dict[str, float]:
    mendable = [each for each in outcomes if each.case.missing <= MOST_IMPUTED]
    missing, counts = np.array([(each.case.missing, each.count) for each in mendable]).T
    left_ml = np.array([each.case.lost_ml[LV_AT_ED] for each in mendable])
    errors_ml, is_short = np.array([each.error_ml[LV_AT_ED] for each in mendable]), missing > 0
    found = {
        "balanced_accuracy_pct": 100 * balanced_accuracy_score(is_short, counts > 0),
        "auc_pct": 100 * roc_auc_score(is_short, [each.shortness_mm for each in mendable]),
        "count_right_pct": 100 * (counts == missing).mean(),
        "lv_edv_error_fall_pct": 100
        * (1 - np.abs(errors_ml[is_short]).sum() / np.abs(left_ml[is_short]).sum()),
    }
    found |= {f"lv_edv_bias_{count}_ml": -errors_ml[missing == count].mean() for count in np.unique(missing)}
    return {name: round(float(value), 1) for name, value in found.items()}


def coverage_weights(
    detector: Mapping[str, Tensor], cases: Mapping[End, Sequence[Case]], subjects: tuple[str, ...]
) -> Weights:
    by_fit = {"base": cases["base"], "apex": cases["apex"]}
    by_fit["base_without_valves"] = [case.without_valves() for case in cases["base"]]
    tensors, cross_validated = prefixed("detector", detector), {}
    for name, fit_cases in by_fit.items():
        fit, outcomes = fit_end(fit_cases)
        tensors |= prefixed(name, asdict(fit))
        cross_validated[name] = figures(outcomes)
    return Weights(tensors, subjects, {"figures": cross_validated})


def train_coverage(training: TrainingRun) -> Weights:
    bank = SliceBank(levelled_subjects(training), training.device)
    cases = cut_cases(training, bank)
    return coverage_weights(
        trained_detector(training, bank, None).state_dict(), cases, names_of(bank.subjects)
    )
