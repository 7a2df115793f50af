"""Labelled stacks, whole and cut, run as any other. The truth is what the pipeline measures on the uncut stack."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from cohort.kernels.completion.shortfall import MOST_IMPUTED
from cohort.kernels.geometry.heart import ENDS, End
from cohort.kernels.values import Label
from cohort.storage.inputs.labelled import Reference
from cohort.storage.inputs.nifti import write_nifti
from cohort.storage.inputs.size_limits import LEAST_SLICES
from cohort.storage.tables.columns import GLOBAL_INDICES
from cohort.storage.tables.schema import renamed
from cohort.synthetic.cuts import cut, kept_slices

INDICES = [column.name for column in GLOBAL_INDICES]
ROUNDING = 1e-6


def cut_name(subject: str, end: End, missing: int) -> str:
    return f"{subject} {end if missing else 'whole'} {missing}"


def cuts_of(reference: Reference, end: End) -> Iterator[tuple[str, slice, int, bool]]:
    """The name, the slices kept, how many with LV are missing, and whether it is the trimmed one.

    A stack with a slice beyond the base is whole at a glance. Trimmed to its first slice of LV, it is not.
    """
    is_cavity = reference.masks == Label.LV
    ed_masks = reference.masks[:, is_cavity.sum((0, 2, 3)).argmax()]
    for missing in range(MOST_IMPUTED + 1):
        if kept := kept_slices(ed_masks, end, missing):
            yield cut_name(reference.subject, end, missing), kept, missing, False
    first = int((ed_masks == Label.LV).any((1, 2)).argmax())
    if end == "base" and 0 < first <= len(ed_masks) - LEAST_SLICES:
        yield f"{reference.subject} trimmed", slice(first, len(ed_masks)), 0, True


def write_cuts(references: Sequence[Reference], folder: Path, ends: Sequence[End] = ENDS) -> pd.DataFrame:
    """Write each subject whole and cut, base first. Both ends' rows for the whole stack name the same file.

    `first` is the place in the whole stack of the cut one's first slice.
    """
    rows = []
    for reference in (reference.base_first() for reference in references if len(reference.frames) > 1):
        for end in ends:
            for name, kept, missing, is_trimmed in cuts_of(reference, end):
                (folder / name).mkdir(parents=True, exist_ok=True)
                write_nifti(folder / name / "sa.nii.gz", cut(reference.cine, kept))
                rows.append((name, reference.subject, end, missing, kept.start, is_trimmed))
    return pd.DataFrame(rows, columns=["subject_id", "subject", "end", "missing", "first", "is_trimmed"])


def measured_cases(cuts: pd.DataFrame, indices: pd.DataFrame) -> pd.DataFrame:
    """A row for each cut that was measured, with these beside the pipeline's own columns:

    found_missing, found_chance, imputed: at the end that was cut.
    true_<index>, left_<index>: of the uncut stack's acquired slices, and of the cut one's.
    inside_<index>: 1 if the interval holds the truth, else 0. NaN without an interval.
    """
    cases = cuts.merge(indices[indices["status"] != "failed"])
    acquired = {renamed(name, "acquired"): name for name in INDICES}
    uncut = (
        cases[(cases["missing"] == 0) & ~cases["is_trimmed"]].drop_duplicates("subject").set_index("subject")
    )
    truth = uncut[list(acquired)].rename(columns=acquired).add_prefix("true_")
    cases = cases.join(truth, on="subject", how="inner").reset_index(drop=True)

    def at_cut_end(column: str) -> pd.Series:
        return cases[f"basal_{column}"].where(cases["end"] == "base", cases[f"apical_{column}"]).astype(float)

    more = {
        "found_missing": at_cut_end("slices_missing"),
        "found_chance": at_cut_end("missing_probability"),
        "imputed": at_cut_end("slices_imputed").astype(int),
    }
    for name in INDICES:
        lower, upper = cases[renamed(name, "lower")], cases[renamed(name, "upper")]
        is_inside = cases[f"true_{name}"].between(lower - ROUNDING, upper + ROUNDING)
        more[f"inside_{name}"] = is_inside.astype(float).where(lower.notna())
        more[f"left_{name}"] = cases[renamed(name, "acquired")]
    return pd.concat([cases, pd.DataFrame(more)], axis=1)
