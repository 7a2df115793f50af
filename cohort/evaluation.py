"""`cohort evaluate`: run the pipeline on labelled scans, and compare."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cohort.kernels.measure import global_indices, mask_volumes_ml
from cohort.kernels.overlap import contour_distances_mm, dice
from cohort.kernels.values import Array, Label
from cohort.method import MODELS, Settings
from cohort.models import read_weights
from cohort.results import PathLike, read_table
from cohort.running import run
from cohort.storage.columns import GLOBAL_INDICES
from cohort.storage.errors import UsageError
from cohort.storage.labelled import Reference, labelled_folders, read_reference
from cohort.storage.store import Store
from cohort.storage.visit_zarr import StoredVisit

STRUCTURES = {"lv": Label.LV, "myocardium": Label.MYOCARDIUM, "rv": Label.RV}
OVERLAP_MEASURES = ("dice", "mean_contour_distance_mm", "hausdorff_mm")
RESAMPLES = 2000


@dataclass(frozen=True)
class Evaluation:
    """`subjects` has a row for each one run; `summary` covers those that the weights never saw."""

    subjects: pd.DataFrame
    summary: pd.DataFrame
    seen_in_training: int

    def __str__(self) -> str:
        unseen = self.subjects[~self.subjects["seen_in_training"]]
        statuses = ", ".join(f"{count} {status}" for status, count in unseen["status"].value_counts().items())
        return (
            f"{len(unseen)} subjects that the weights never saw ({statuses or 'none'}); "
            f"{self.seen_in_training} seen in training are not counted.\n"
            "Means over subjects, with 95% bootstrap intervals. A failed subject has Dice 0.\n\n"
            + self.summary.to_string(float_format="{:.3f}".format)
        )


def overlap_scores(masks: Array, reference: Reference) -> dict[str, float]:
    """Each measure is the mean over the labelled frames."""
    scores: dict[str, float] = {}
    for name, label in STRUCTURES.items():
        pairs = zip((masks == label).swapaxes(0, 1), (reference.masks == label).swapaxes(0, 1), strict=True)
        by_frame = [(dice(*pair), *contour_distances_mm(*pair, reference.cine.pixel_mm)) for pair in pairs]
        means = pd.DataFrame(by_frame).mean()
        scores |= {f"{name}_{measure}": mean for measure, mean in zip(OVERLAP_MEASURES, means, strict=True)}
    return scores


def compare(row: dict[Any, Any], reference: Reference, store: Store) -> dict[str, Any]:
    """Errors are ours minus the reference's. With one frame labelled, there are no reference indices."""
    masks = np.zeros_like(reference.masks)
    if row["status"] != "failed":
        masks = StoredVisit(store.zarr_path(reference.subject)).array("mask")[:, reference.frames]
    scores: dict[str, Any] = {name: row[name] for name in ("subject_id", "status", "reason")}
    scores |= overlap_scores(masks, reference)
    truth = global_indices(mask_volumes_ml(reference.masks, reference.cine), None)
    for name in (column.name for column in GLOBAL_INDICES):
        expected = truth[name] if len(reference.frames) > 1 and truth[name] is not None else np.nan
        scores |= {name: row[name], f"{name}_reference": expected, f"{name}_error": row[name] - expected}
    return scores


def bootstrap_means(samples: pd.DataFrame) -> pd.DataFrame:
    """A row for each column: its mean and 95% percentile interval, without its nulls."""
    rows = {}
    for name in samples:
        if len(values := samples[name].dropna().to_numpy(float)):
            means = np.random.default_rng(0).choice(values, (RESAMPLES, len(values))).mean(1)
            rows[name] = (len(values), values.mean(), *np.quantile(means, [0.025, 0.975]))
    return pd.DataFrame.from_dict(rows, "index", columns=["n", "mean", "lower", "upper"])


def summarise(subjects: pd.DataFrame) -> pd.DataFrame:
    overlap = subjects[[f"{name}_{measure}" for measure in OVERLAP_MEASURES for name in STRUCTURES]]
    errors = subjects[[f"{column.name}_error" for column in GLOBAL_INDICES]]
    errors.columns = pd.Index(column.name for column in GLOBAL_INDICES)
    parts = [overlap, errors.abs().add_suffix("_absolute_error"), errors.add_suffix("_bias")]
    return bootstrap_means(pd.concat(parts, axis=1))


def evaluate(data: PathLike, *, include_seen: bool = False, **options: Any) -> Evaluation:
    """Score `run`, with its `options`, on the labelled subjects under `data`.

    Subjects are known as seen by name. `include_seen` scores them too, marked and outside the summary.
    """
    folders = labelled_folders(Path(data))
    if not folders:
        raise UsageError(f"no labelled scans in {data}: see docs/training.md for the layouts")
    if len({folder.name for folder in folders}) < len(folders):
        raise UsageError(f"two labelled folders in {data} have the same name")
    settings = Settings(Path(options["models"]) if options.get("models") else None)
    seen = {subject for model in MODELS for subject in read_weights(settings.weights_path(model)).subjects}
    chosen = {folder.name: folder for folder in folders if include_seen or folder.name not in seen}
    if not chosen:
        raise UsageError(
            f"the weights were trained on every subject in {data}; --include-seen scores them anyway"
        )
    with tempfile.TemporaryDirectory(prefix="cohort-") as out:
        run(list(chosen.values()), out, **options)
        rows = [row for row in read_table(out).to_dict("records") if row["subject_id"] in chosen]
        store = Store.open(Path(out))
        subjects = pd.DataFrame(
            compare(row, read_reference(chosen[row["subject_id"]]), store) for row in rows
        )
    subjects.insert(1, "seen_in_training", subjects["subject_id"].isin(seen))
    summary = summarise(subjects[~subjects["seen_in_training"]])
    return Evaluation(subjects, summary, sum(folder.name in seen for folder in folders))
