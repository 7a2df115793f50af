"""Completion of real stacks that were cut short, beside its targets. Exits 1 if a figure falls through its floor."""

import sys
import time
from dataclasses import replace

import cohort
from cohort.evaluation.completion import completion_tables
from cohort.evaluation.cut_cases import write_cuts
from cohort.kernels.completion.complete import complete
from cohort.kernels.completion.shortfall import Landmarks
from cohort.kernels.geometry.heart import ENDS
from cohort.kernels.segmentation.locate import locate
from cohort.kernels.segmentation.segment import segment
from cohort.kernels.values import Label
from cohort.pipeline.models import load_models
from cohort.pipeline.settings import Settings
from cohort.storage.inputs.discovery import discover
from cohort.storage.inputs.labelled import Reference, is_held_out, labelled_folders, read_reference
from cohort.storage.store.folder import Store
from cohort.synthetic.cuts import cut, kept_slices
from tests import bowl
from tests.benchmarks.parts import run_parts
from tests.figures import Figure

# Of the figures that miss their targets.
FLOORS = {
    "ACDC, base: balanced accuracy, %": 82,
    "ACDC, base: error removed, %": 64,
    "ACDC, base: worst LVEDV bias, mL": 13,
    "ACDC, apex: worst LVEDV bias, mL": 4.6,
    "Bowl: balanced accuracy, %": 83,
    "Bowl: error removed, %": 66,
}
LEAST_FALL_PCT = {"base": 75, "apex": 65}
FRAMES = 50


def figure(what, value, sign, target):
    return Figure(what, value, sign, target, FLOORS.get(what))


def tables_of_cuts(references, ends, models, folder):
    cuts = write_cuts(references, folder / "cuts", ends)
    cohort.run(folder / "cuts", out := folder / "out", models=models, progress=False)
    tables = completion_tables(cuts, cohort.read_table(out), Store.open(out))
    for name, table in tables.items():
        print(name, table.round(2).to_string(), sep="\n")
    return tables


def acdc(data, models, scratch):
    references = [read_reference(path) for path in labelled_folders(data / "acdc") if is_held_out(path.name)]
    tables, figures = tables_of_cuts(references, ENDS, models, scratch / "acdc"), []
    for end in ENDS:
        found, where = tables["detection"]["mean"][end], f"ACDC, {end}:"
        figures += [
            figure(f"{where} balanced accuracy, %", found["balanced_accuracy_pct"], ">=", 91),
            figure(f"{where} false alarms, %", 100 - found["specificity_pct"], "<=", 5),
            figure(f"{where} error removed, %", found["lv_edv_error_fall_pct"], ">=", LEAST_FALL_PCT[end]),
            figure(f"{where} worst LVEDV bias, mL", found.filter(like="bias").abs().max(), "<=", 3),
            figure(f"{where} coverage, points from 94%", abs(found["interval_coverage_pct"] - 94), "<=", 4),
        ]
    slices = tables["synthetic_slices"]
    gains = {name: (slices[name] - slices[f"repeat_{name}"]).min() for name in ("correlation", "psnr_db")}
    return [
        *figures,
        figure("ACDC: change in whole stacks' LVEDV, mL", found["uncut_lv_edv_change_ml"], "<=", 2),
        figure("Synthetic slices: least gain in correlation", gains["correlation"], ">=", 0),
        figure("Synthetic slices: least gain in PSNR, dB", gains["psnr_db"], ">=", 0),
    ]


def bowl_adults(data, models, scratch):
    """Only a stack that runs past the base is known to be whole before it is cut."""
    adults = bowl.validation_adults(data / "bowl")
    references = [
        Reference(name, *bowl.read_stack(data / "bowl", name, spacing_mm), frames=[0, 1])
        for name, spacing_mm in adults.loc[adults["empty_past_base"] > 0, "spacing_mm"].items()
    ]
    found = tables_of_cuts(references, ["base"], models, scratch / "bowl")["short_stacks"]["mean"]["base"]
    return [
        figure("Bowl: balanced accuracy, %", found["balanced_accuracy_pct"], ">=", 92),
        figure("Bowl: whole stacks extended, %", 100 - found["specificity_pct"], "<=", 5),
        figure("Bowl: error removed, %", found["lv_edv_error_fall_pct"], ">=", 75),
        figure(
            "Bowl: ok, wrong and outside the interval, %", found["ok_wrong_and_outside_interval_pct"], "<=", 5
        ),
    ]


def completing_s(cine, models):
    """The least core-seconds of three tries, and the slices that were added."""
    found, tries_s = segment(cine, locate(cine, models.locator), models.segmenter), []
    heart, landmarks = found.heart, Landmarks(found.seen_planes_mm)
    for _ in range(3):
        start_s = time.process_time()
        completion = complete(heart, models.coverage, models.cascade, landmarks)
        tries_s.append(time.process_time() - start_s)
    return min(tries_s), sum(completion.added.values())


def speed(data, models, _scratch):
    """A Sunnybrook study stretched to 50 frames: whole with both ends open, and without three basal slices."""
    loaded = load_models(settings := Settings(models, device="cpu"), settings.provenance()["method"])
    cine = discover([data / "sunnybrook/studies/SCD0000101.zip"]).sources[0].read().stack
    found = segment(cine, locate(cine, loaded.locator), loaded.segmenter)
    ed_masks = found.masks[:, found.heart.phases[0]]
    first, *_, last = (ed_masks == Label.LV).any((1, 2)).nonzero()[0].tolist()
    frames = [frame * cine.pixels.shape[1] // FRAMES for frame in range(FRAMES)]
    cine = replace(cine, pixels=cine.pixels[:, frames], time_ms=None)
    (whole_s, added_to_whole), (short_s, added) = (
        completing_s(cut(cine, kept), loaded)
        for kept in (slice(first, last + 1), kept_slices(ed_masks, "base", 3))
    )
    return [
        figure(f"Judging two open ends ({added_to_whole} added), core-seconds", whole_s, "<=", 0.1),
        figure(f"Mending a stack ({added} added), core-seconds", short_s, "<=", 2),
    ]


if __name__ == "__main__":
    sys.exit(run_parts(__doc__, acdc, bowl_adults, speed))
