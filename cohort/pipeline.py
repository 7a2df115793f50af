"""From one scan to its masks and rows."""

from dataclasses import asdict, dataclass
from typing import Any

from cohort.kernels.locate import locate
from cohort.kernels.measure import global_indices, slice_areas_mm2, volume_curves_ml
from cohort.kernels.plausibility import implausibilities
from cohort.kernels.segment import segment
from cohort.kernels.values import Array, Cine, Label, Scan
from cohort.models import Models
from cohort.stopwatch import Stopwatch


@dataclass(frozen=True)
class Analysis:
    masks: Array
    indices: dict[str, Any]
    rows: dict[str, dict[str, list[Any]]]
    doubts: list[str]


def analyse(scan: Scan, models: Models, timed: Stopwatch) -> Analysis:
    cine = scan.short_axis
    with timed("locate"):
        location = locate(cine, models.locator)
    with timed("segment"):
        masks = segment(cine, location, models.segmenter)
    with timed("measure"):
        areas_mm2 = slice_areas_mm2(masks, cine.pixel_mm)
        volumes_ml = volume_curves_ml(areas_mm2, cine.slab_mm)
        indices = global_indices(volumes_ml, cine.heart_rate_bpm)
        doubts = [*scan.doubts, *implausibilities(cine.pixels, areas_mm2, volumes_ml, indices)]
    about = {"base_first": location.base_first, "device": models.device, "precision": models.precision}
    return Analysis(masks, indices | description(scan) | about, {"curves": curves(cine, volumes_ml)}, doubts)


def description(scan: Scan) -> dict[str, Any]:
    slices, frames = scan.short_axis.pixels.shape[:2]
    return {
        "slices": slices,
        "frames": frames,
        "slice_spacing_mm": scan.short_axis.slice_spacing_mm,
        "long_axis_views": len(scan.long_axes),
        "notes": "; ".join(scan.notes) or None,
    } | {f"dicom_{name}": value for name, value in asdict(scan.person).items()}


def curves(cine: Cine, volumes_ml: Array) -> dict[str, list[Any]]:
    return {
        "frame": list(range(len(volumes_ml))),
        "time_ms": [None] * len(volumes_ml) if cine.time_ms is None else cine.time_ms.tolist(),
        "lv_volume_ml": volumes_ml[:, Label.LV].tolist(),
        "rv_volume_ml": volumes_ml[:, Label.RV].tolist(),
        "myocardium_volume_ml": volumes_ml[:, Label.MYOCARDIUM].tolist(),
    }
