"""Arguments that several commands share."""

import argparse
from collections.abc import Callable
from pathlib import Path

from cohort.execution.compute import SCHEDULER_WAIT_S, VISIT_TIMEOUT_S
from cohort.pipeline.settings import DEVICES, ED_RULES, PRECISIONS

AddCommand = Callable[[Callable[..., int], str], argparse.ArgumentParser]


def add_device(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--device",
        choices=DEVICES,
        default="auto",
        help="where the networks run; default: auto, a GPU if there is one",
    )


def add_workers(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--workers",
        type=int,
        metavar="N",
        help="visits measured side by side; default: as many as cores and memory allow",
    )


def add_cluster(command: argparse.ArgumentParser) -> None:
    add_workers(command)
    add = command.add_argument
    add("--scheduler", metavar="ADDRESS", help="a running Dask scheduler to use")
    add(
        "--slurm",
        dest="slurm_jobs",
        type=int,
        metavar="JOBS",
        help="submit Slurm jobs of --workers cores each",
    )
    add(
        "--visit-timeout",
        dest="visit_timeout_s",
        type=float,
        default=VISIT_TIMEOUT_S,
        metavar="SECONDS",
        help="a visit that takes longer fails; default: %(default)g",
    )
    add(
        "--worker-wait",
        dest="worker_wait_s",
        type=float,
        metavar="SECONDS",
        help=f"end after this long without workers; default with --scheduler: {SCHEDULER_WAIT_S:g}",
    )


def add_inputs(command: argparse.ArgumentParser, count: str = "+") -> None:
    command.add_argument(
        "inputs", nargs=count, metavar="INPUT", help="a folder, a zip, a NIfTI cine or a URL"
    )


def add_out(command: argparse.ArgumentParser) -> None:
    command.add_argument("out", metavar="OUT", help="the output folder of a run")


def add_output(command: argparse.ArgumentParser) -> None:
    command.add_argument("-o", "--out", required=True, help="the output folder")
    command.add_argument("--exclude", type=Path, metavar="FILE", help="IDs to keep out of OUT, one a line")


def add_run_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--models",
        type=Path,
        metavar="DIR",
        help="your own weights, or `shipped`; default: as in OUT's last run",
    )
    add(
        "--impute",
        action=argparse.BooleanOptionalAction,
        help="complete incomplete stacks, or only flag them; default: as in OUT's last run, or else complete",
    )
    add_device(command)
    add(
        "--precision",
        choices=PRECISIONS,
        help="the networks' arithmetic; default: as in OUT's last run, or else auto",
    )
    add(
        "--ed",
        choices=ED_RULES,
        help="end-diastole is the frame of largest LV, or the first; default: as in OUT's last run, or else largest",
    )
    add_cluster(command)


def add_covariates(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--covariates",
        type=Path,
        metavar="FILE",
        help="sex, age, height and weight: CSV, TSV, Excel, Stata or Parquet",
    )
