"""The commands that measure scans. Each is a thin call into the Python API, a print-out and an exit status."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cohort
from cohort.cli.messages import tell
from cohort.cli.options import (
    AddCommand,
    add_cluster,
    add_covariates,
    add_inputs,
    add_output,
    add_run_options,
    add_workers,
)
from cohort.storage.files import location

if TYPE_CHECKING:
    from cohort.api.run import Outcome


def demo(out: Path) -> int:
    table = cohort.demo(out)
    print("Synthetic phantoms, not people: each measured value beside the true one.\n")
    numbers = table.drop(columns=["basal_slices_imputed", "reason"]).dropna(axis=1, how="all")
    print(numbers.to_string(float_format="{:.1f}".format), end="\n\n")
    for subject, slices in table["basal_slices_imputed"][table["basal_slices_imputed"] > 0].items():
        print(f"{subject} stops short of the base, and was completed with {slices:.0f} imputed slice(s)")
    for subject, row in table[table["status"] != "ok"].iterrows():
        print(f"{subject} is {row['status']}, and left out of the ranges: {row['reason']}")
    print(f"\nThe tables and ranges are in {out / 'tables'}, and the report is {out / 'report.html'}")
    return 0


def example(folder: Path) -> int:
    cohort.example(folder)
    print(f"Wrote {folder / 'scans'} and {folder / 'people.csv'}: synthetic hearts, not people")
    return 0


def run(dry_run: bool, **options: Any) -> int:
    if dry_run:
        decisive = (
            "inputs",
            "out",
            "covariates",
            "exclude",
            "models",
            "precision",
            "ed",
            "impute",
            "masks",
            "mask_labels",
        )
        print(cohort.dry_run(**{name: options[name] for name in decisive}))
        return 0
    outcome = cohort.run(**options)
    tell_of(outcome, f"Measured {outcome.measured} now. {location(options['out']) / 'tables'} holds:")
    return 0 if outcome.tally.with_values else 1


def ingest(**options: Any) -> int:
    outcome = cohort.ingest(**options)
    tell_of(outcome, f"Converted {outcome.measured} now. {options['out']} holds:")
    return 0 if outcome.tally.with_values or outcome.tally.counts["ingested"] else 1


def tell_of(outcome: "Outcome", heading: str) -> None:
    from cohort.storage.inputs.discovery import skipped_lines

    tell([*skipped_lines(outcome.skipped), *outcome.messages])
    print(f"{heading}\n{outcome.tally}")
    if not outcome.tally.counts:
        print("cohort: found no zip archives, DICOM folders or NIfTI cines to measure", file=sys.stderr)


def check_gpu(**options: Any) -> int:
    print(check := cohort.check_gpu(**options))
    return 0 if check.agrees else 1


def add_commands(add: AddCommand) -> None:
    command = add(demo, "measure a few synthetic hearts whose volumes are known")
    command.add_argument(
        "-o", "--out", type=Path, default=Path("demo"), help="the output folder; default: demo"
    )

    command = add(example, "write the tutorial's study: synthetic scans and a covariate file")
    command.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")

    command = add(run, "measure every visit that OUT doesn't hold yet, and write the tables")
    add_inputs(command, "*")
    add_output(command)
    add_covariates(command)
    command.add_argument("--dry-run", action="store_true", help="say what would be done, and write nothing")
    command.add_argument(
        "--masks", metavar="DIR", help="measure and keep each DIR/<visit>/seg_sa.nii.gz or seg_la_4ch.nii.gz"
    )
    command.add_argument("--mask-labels", metavar="ORDER", help="for --masks, such as lv=1,myocardium=2,rv=3")
    add_run_options(command)

    command = add(ingest, "convert scans to Zarr without analysing them")
    add_inputs(command)
    add_output(command)
    add_cluster(command)

    command = add(check_gpu, "compare a GPU's results with the CPU's, and time both")
    add_inputs(command)
    add_workers(command)
