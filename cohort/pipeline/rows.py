"""Putting what the kernels found under the tables' column names."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np

from cohort.kernels.completion.complete import Completion
from cohort.kernels.geometry.beat import frame_phases
from cohort.kernels.geometry.heart import ENDS, Heart
from cohort.kernels.metrics.indices import global_indices, indices_at
from cohort.kernels.metrics.rates import peak_rates
from cohort.kernels.shape.fit import Fit, ShapeKit
from cohort.kernels.shape.fitter import residuals_mm
from cohort.kernels.shape.function import (
    greatest_thickness_mm,
    mesh_volumes_ml,
    regional,
    sphericity,
    strains_and_mean_thickness,
)
from cohort.kernels.shape.template import ENDO, EPI
from cohort.kernels.values import Cine, Label, Scan
from cohort.storage.tables.columns import GLOBAL_INDICES, SHAPE_MODES
from cohort.storage.tables.schema import renamed

Cell = float | int | bool | str | None
Row = dict[str, Cell]
Rows = dict[str, list[Cell]]  # Several rows of one table, as columns.


def variant(name: str, indices: Mapping[str, Cell]) -> Row:
    return {renamed(column.name, name): indices.get(column.name) for column in GLOBAL_INDICES}


def description(scan: Scan, notes: list[str]) -> Row:
    row: Row = {"long_axis_views": len(scan.long_axes), "notes": "; ".join(notes) or None}
    if scan.short_axis is not None:
        row["slices"], row["frames"] = scan.short_axis.pixels.shape[:2]
        row["slice_spacing_mm"] = scan.short_axis.slice_spacing_mm
    return (
        row
        | {f"dicom_{name}": value for name, value in asdict(scan.person).items()}
        | {f"scanner_{name}": value for name, value in asdict(scan.scanner).items()}
    )


def volumetric(cine: Cine, acquired: Heart, completion: Completion) -> Row:
    whole = completion.heart
    row: Row = {**global_indices(whole.volumes_ml, cine.heart_rate_bpm, whole.phases)}
    row |= variant("acquired", global_indices(acquired.volumes_ml, None, acquired.phases))
    if completion.limits:
        row |= variant("lower", completion.limits.lower) | variant("upper", completion.limits.upper)
    for end, word in zip(ENDS, ("basal", "apical"), strict=True):
        shortfall = completion.shortfalls[end]
        row |= {f"{word}_slices_missing": shortfall.missing, f"{word}_missing_probability": shortfall.chance}
        row[f"{word}_slices_imputed"] = completion.added[end]
    rates = peak_rates(whole.lv_curve, frame_phases(cine), cine.heart_rate_bpm)
    row |= {f"lv_peak_{name}_rate_ml_per_s": rate for name, rate in asdict(rates).items()}
    return row | {"middle_slices_imputed": completion.added["middle"]}


def frames(cine: Cine) -> Rows:
    count = cine.pixels.shape[1]
    return {
        "frame": list(range(count)),
        "time_ms": [None] * count if cine.time_ms is None else cine.time_ms.tolist(),
    }


def curves(cine: Cine, heart: Heart) -> Rows:
    volumes_ml = heart.volumes_ml
    return frames(cine) | {
        "lv_volume_ml": volumes_ml[:, Label.LV].tolist(),
        "rv_volume_ml": volumes_ml[:, Label.RV].tolist(),
        "myocardium_volume_ml": volumes_ml[:, Label.MYOCARDIUM].tolist(),
    }


def of_fit(fit: Fit, completion: Completion, kit: ShapeKit) -> tuple[Row, Rows]:
    """Columns for the indices, and the regional table's. ED and ES are the masks' frames."""
    ed_and_es, segments = fit.vertices, regional(fit, completion.is_imputed)
    scores = kit.fitter.model.scores(ed_and_es)[0][0, :SHAPE_MODES].tolist()
    row: Row = {
        "wall_thickness_max_mm": greatest_thickness_mm(fit, completion.is_imputed),
        "lv_sphericity": sphericity(fit, completion.is_imputed),
        "mesh_residual_mm": float(residuals_mm(ed_and_es, fit.contours)[[ENDO, EPI]].mean()),
        "slice_shift_max_mm": float(np.abs(fit.contours.axes.shifts_mm).max()),
    }
    row |= variant("mesh", indices_at(mesh_volumes_ml(ed_and_es)))
    row |= strains_and_mean_thickness(ed_and_es, segments)
    return row | {f"shape_mode_{mode}_sd": score for mode, score in enumerate(scores, 1)}, segments
