"""The commands that read or amend an output folder."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import cohort
from cohort.cli.messages import tell
from cohort.cli.options import AddCommand, add_out

if TYPE_CHECKING:
    from cohort.storage.store.records import Record

SHOWN = ("lv_edv_ml", "lv_esv_ml", "lv_ef_pct", "lv_mass_g", "rv_edv_ml", "rv_esv_ml", "rv_ef_pct")


def visits(count: int) -> str:
    return "1 visit" if count == 1 else f"{count} visits"


def status(out: str, traceback: str | None) -> int:
    if traceback is not None:
        found = cohort.tracebacks(out, traceback)
        print(
            "\n".join(f"{name}\n{text}" for name, text in found.items()) or "No unexpected error is on record"
        )
        return 0
    print(tally := cohort.status(out))
    if tally.with_traceback:
        tell([f"{len(tally.with_traceback):,} visit(s) met an unexpected error: --traceback shows where"])
    return 0


def export(**options: Any) -> int:
    print(f"Exported {visits(cohort.export(**options))}")
    return 0


def cell(record: "Record", column: str) -> str:
    value = record.indices.get(column)
    return "-" if value is None else f"{value:.1f}"


def correct(**options: Any) -> int:
    corrected = cohort.correct(**options)
    before, after = corrected.before, corrected.record
    tell(corrected.messages)
    print(f"{after.name} is {after.status}", *after.reasons, sep="\n  ")
    if after is not before:
        print(f"{'':<12}{'before':>8}{'after':>8}")
        for column in SHOWN:
            print(f"{column:<12}{cell(before, column):>8}{cell(after, column):>8}")
    for step in corrected.history.steps:
        print(f"{step.when}  {step.who}: {step.what}")
    if not corrected.history.in_force:
        print("No correction is in force")
    return 0


def withdraw(out: str, ids_file: Path) -> int:
    from cohort.api.withdraw import withdraw_listed

    removal = withdraw_listed(out, ids_file)
    tell(removal.range_messages + removal.messages)
    print(f"Removed {visits(removal.visits)}")
    return 0


def add_export(add: AddCommand) -> None:
    add_out(command := add(export, "write masks, images, meshes, pictures or tables for other programs"))
    option = command.add_argument
    option(
        "--subject",
        action="append",
        metavar="ID",
        help="only this participant; may be repeated",
    )
    option("--masks", metavar="DIR", help="write DIR/<visit>/seg_sa.nii.gz, and the long-axis masks")
    option("--images", metavar="DIR", help="write DIR/<visit>/sa.nii.gz, and the long-axis views")
    option("--meshes", metavar="DIR", help="write the 3D meshes into DIR/<visit>/")
    option("--labels", metavar="DIR", help="write the corrected visits as data for `cohort train`")
    option("--pictures", metavar="DIR", help="write DIR/<visit>.png, a contact sheet with the contours")
    option("--csv", metavar="DIR", help="write DIR/<table>.csv")
    option("--plink", metavar="FILE", help="write phenotypes for PLINK and regenie, and covariates beside")
    option("--inverse-normal", action="store_true", help="with --plink: transform each measure by its ranks")


def add_correct(add: AddCommand) -> None:
    add_out(
        command := add(correct, "correct one visit and measure it again; without options, show its history")
    )
    option = command.add_argument
    option("subject_id", metavar="SUBJECT", help="the participant's ID")
    option("--visit", type=int, metavar="N", help="where the participant has more than one")
    option(
        "--mask",
        action="append",
        metavar="FILE",
        help="an edited mask, as NIfTI or NRRD; twice for ED and ES",
    )
    option("--base", type=int, metavar="SLICE", help="the most basal slice of the LV at ED, counted from 0")
    option("--drop-slice", type=int, action="append", metavar="SLICE", help="leave it out; may be repeated")
    option("--ed-frame", type=int, metavar="N", help="end-diastole, counted from 0")
    option("--es-frame", type=int, metavar="N", help="end-systole, counted from 0")
    option("--no-impute", dest="impute", action="store_false", help="add no synthetic slices to this visit")
    option("--undo", action="store_true", help="take back all corrections of the visit")
    option("--undo-last", action="store_true", help="take back the latest step only")
    option("--reviewer", metavar="NAME", help="for the history; default: your login name")
    option("--models", metavar="DIR", help="where the weights of `run --models` are, if they have moved")


def add_commands(add: AddCommand) -> None:
    command = add(status, "count visits by status and cause")
    add_out(command)
    command.add_argument(
        "--traceback",
        nargs="?",
        const="",
        metavar="SUBJECT",
        help="show where an unexpected error arose: for this participant, or once for each cause",
    )
    add_export(add)
    add_correct(add)

    command = add(withdraw, "remove participants from OUT, and keep them out of later runs")
    add_out(command)
    command.add_argument("ids_file", type=Path, metavar="IDS_FILE", help="one ID a line")
