"""`cohort evaluate`: run the pipeline on labelled scans, and compare."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cohort.api.results import read_table
from cohort.api.run import run
from cohort.evaluation.completion import completion_tables
from cohort.evaluation.cut_cases import write_cuts
from cohort.evaluation.later_stages import mesh_table
from cohort.evaluation.long_axis import frame_scores, long_axis_table
from cohort.evaluation.parts import EVALUATION_PARTS
from cohort.evaluation.quality import quality_table
from cohort.evaluation.repeatability import repeatability_table
from cohort.evaluation.segmentation import by_diagnosis, by_level, compare, summarise
from cohort.kernels.networks.runtime import one_thread
from cohort.kernels.values import Scan, VisitError
from cohort.pipeline.model_files import MODELS, weights_path
from cohort.pipeline.models import load_models, read_weights
from cohort.pipeline.settings import Settings
from cohort.pipeline.steps import Steps
from cohort.storage.errors import UsageError, check_choice
from cohort.storage.files import PathLike
from cohort.storage.inputs.discovery import discover
from cohort.storage.inputs.labelled import labelled_folders, read_reference
from cohort.storage.inputs.long_axis_masks import label_files, labelled_views
from cohort.storage.store.folder import Store

MOST_REPEATED = 40
MODEL_OPTIONS = {"models", "device", "precision"}
TITLES = {
    "segmentation": "Segmentation: means over subjects, with 95% bootstrap intervals. A failed subject has Dice 0",
    "diagnoses": "By diagnosis",
    "levels": "Volume error in mL by level. An end is the outermost labelled slice and all beyond it",
    "detection": "Stacks whole and cut by 1 to 3 slices, the count unknown to the pipeline (Xia's table 2)",
    "short_stacks": "With stacks trimmed to the base too: short means over 6% of LVEDV lost, whole under 2%",
    "synthetic_slices": "Synthetic slices against the real ones, and against repeating the last (tables 4 and 5)",
    "completed_indices": "Error of cut stacks: left as they are, last slice repeated, completed (tables 6 to 8)",
    "cut_statuses": "Statuses of those stacks",
    "cross_validation": "Coverage model, cross-validated on its training subjects",
    "repeatability": "Change when a scan is saved otherwise (same) or as if taken again (like), in % or points",
    "long_axis": "Long-axis frames against their labels. A view that could not be drawn has Dice 0",
    "mesh": "The mesh, sliced, against the labels",
    "quality": "Sound and spoilt scans. Wrong is over 10% off in LVEDV, mass or RVEDV, or 5 points in LVEF",
}


@dataclass(frozen=True)
class Evaluation:
    """`subjects` has a row for each one run; `tables` cover those that the weights never saw."""

    subjects: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    seen_in_training: int

    def __str__(self) -> str:
        unseen = self.subjects[~self.subjects["seen_in_training"]]
        statuses = ", ".join(f"{count} {status}" for status, count in unseen["status"].value_counts().items())
        head = f"{len(unseen)} subjects that the weights never saw ({statuses or 'none'})"
        tables = [
            f"{TITLES[name]}\n{table.to_string(float_format='{:.4g}'.format, na_rep='')}"
            for name, table in self.tables.items()
            if not table.empty
        ]
        return "\n\n".join([f"{head}; {self.seen_in_training} seen in training are not counted.", *tables])


def unseen_scans(data: Path, seen: set[str]) -> Iterator[Scan]:
    """Labelled or not, but no more than enough."""
    sources = [source for source in discover(data).sources if source.subject_id not in seen]
    for source in sources[:: len(sources) // MOST_REPEATED + 1]:
        with suppress(VisitError):
            yield source.read()


def evaluate_long_axis(data: Path, include_seen: bool, options: dict[str, Any]) -> Evaluation:
    """A subject is flagged if its LV fails the long-axis checks in any view."""
    settings = Settings.of(**{name: options[name] for name in options.keys() & MODEL_OPTIONS})
    views, seen = labelled_views(data), read_weights(weights_path(settings.models, "long_axis")).subjects
    chosen = [view for view in views if len(view.drawn_frames) and (include_seen or view.subject not in seen)]
    if not chosen:
        raise UsageError(f"{data} has no long-axis label of a subject that the weights never saw")
    with one_thread():
        scores = frame_scores(chosen, Steps(load_models(settings, settings.provenance()["method"])))
    subjects = scores.drop(columns=["view", "frame"]).groupby("subject_id", as_index=False).mean()
    subjects.insert(1, "seen_in_training", subjects["subject_id"].isin(seen))
    subjects.insert(2, "status", subjects["lv_passes_checks"].eq(1).map({True: "ok", False: "flagged"}))
    table = long_axis_table(scores[~scores["subject_id"].isin(seen)])
    return Evaluation(subjects, {"long_axis": table}, len({view.subject for view in views} & set(seen)))


def evaluate(
    data: PathLike,
    *,
    parts: Sequence[str] = EVALUATION_PARTS,
    include_seen: bool = False,
    impute: bool = True,
    **options: Any,
) -> Evaluation:
    """Score the pipeline on the labelled subjects that the weights never saw, which it knows by name.

    Args:
        data: A folder that holds labelled scans at any depth. docs/training.md gives the layouts.
        parts: Which tables to make. Segmentation is always scored. Repeatability uses unlabelled scans too.
        include_seen: Score the segmentation of training subjects too, marked and outside the tables.
        impute: Whether to complete a stack that lacks its base or apex.
        options: Others of `run`, such as `models`, `device` and `workers`.
    """
    for part in parts:
        check_choice("part", part, EVALUATION_PARTS)
    long_axis = evaluate_long_axis(Path(data), include_seen, options) if label_files(Path(data)) else None
    if long_axis and not labelled_folders(Path(data)):
        return long_axis
    settings = Settings.of(**{name: options[name] for name in options.keys() & MODEL_OPTIONS})
    weights = {model: read_weights(weights_path(settings.models, model)) for model in MODELS}
    seen = {subject for model in weights.values() for subject in model.subjects}
    folders = labelled_folders(Path(data))
    chosen = {folder.name: folder for folder in folders if include_seen or folder.name not in seen}
    if not folders or len({folder.name for folder in folders}) < len(folders):
        raise UsageError(f"{data} must hold labelled folders, each named differently: see docs/training.md")
    if not chosen:
        raise UsageError(
            f"the weights were trained on every subject in {data}; --include-seen scores them anyway"
        )
    references = {name: read_reference(folder) for name, folder in chosen.items()}
    unseen = [reference for name, reference in references.items() if name not in seen]

    fully_drawn = [reference for reference in unseen if reference.drawn.all()]

    with tempfile.TemporaryDirectory(prefix="cohort-") as scratch:
        (cut_folder := Path(scratch, "cuts")).mkdir()
        cuts = write_cuts(unseen if "completion" in parts else [], cut_folder)
        run([*chosen.values(), cut_folder], out := Path(scratch, "out"), impute=impute, **options)
        indices, store = read_table(out), Store.open(out)
        rows = indices[indices["subject_id"].isin(chosen)].to_dict("records")
        subjects = pd.DataFrame(compare(row, references[row["subject_id"]], store) for row in rows)
        subjects.insert(1, "seen_in_training", subjects["subject_id"].isin(seen))
        counted = subjects[~subjects["seen_in_training"]]
        tables = {"segmentation": summarise(counted), "diagnoses": by_diagnosis(counted)}
        tables["levels"] = by_level(fully_drawn, counted, store)
        if len(cuts):
            tables |= completion_tables(cuts, indices, store)
            tables["cross_validation"] = pd.DataFrame(weights["coverage"].about["figures"])
    tables |= long_axis.tables if long_axis else {}
    with one_thread():
        for part, make_table in (("mesh", mesh_table), ("quality", quality_table)):
            if part in parts:
                tables[part] = make_table(fully_drawn, load_models(settings, settings.provenance()["method"]))
        if "repeatability" in parts:
            steps = Steps(load_models(settings, settings.provenance()["method"]), impute=impute)
            tables["repeatability"] = repeatability_table(unseen_scans(Path(data), seen), steps)
    return Evaluation(subjects, tables, sum(folder.name in seen for folder in folders))
