"""The command line: its arguments, and what becomes of an error."""

import argparse
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from cohort import commands
from cohort.method import DEVICES, EVALUATION_PARTS, MODELS, PRECISIONS, VISIT_TIMEOUT_S
from cohort.storage.errors import UsageError

AddCommand = Callable[[Callable[..., int], str], argparse.ArgumentParser]
INTERRUPTED = 130


def add_device(command: argparse.ArgumentParser) -> None:
    command.add_argument("--device", choices=DEVICES, default="auto", help="default: CUDA if there is a GPU")


def add_workers(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--workers", type=int, metavar="N", help="default: as many as cores and memory allow"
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
        help="default: %(default)g",
    )


def add_inputs(command: argparse.ArgumentParser, count: str = "+") -> None:
    command.add_argument(
        "inputs", nargs=count, metavar="INPUT", help="a folder, a zip, a NIfTI cine or a URL"
    )


def add_output(command: argparse.ArgumentParser) -> None:
    command.add_argument("-o", "--out", required=True, help="the output folder")
    command.add_argument("--exclude", type=Path, metavar="FILE", help="IDs to keep out of OUT, one a line")


def add_run_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--models", type=Path, metavar="DIR", help="weights to use instead of the shipped ones")
    add(
        "--no-impute", dest="impute", action="store_false", help="flag incomplete stacks; don't complete them"
    )
    add_device(command)
    add("--precision", choices=PRECISIONS, default="auto", help="default: bfloat16 where the hardware has it")
    add_cluster(command)


def add_covariates(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--covariates",
        type=Path,
        metavar="FILE",
        help="sex, age, height and weight: CSV, TSV, Excel or Parquet",
    )


def ages(text: str) -> list[int]:
    return [int(age) for age in text.split(",")]


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def add_measuring(add: AddCommand) -> None:
    command = add(commands.demo, "measure a few synthetic hearts whose volumes are known")
    command.add_argument("-o", "--out", type=Path, default=Path("demo"), help="default: demo")

    command = add(commands.run, "measure every visit that OUT doesn't hold yet, and write the tables")
    add_inputs(command, "*")
    add_output(command)
    add_covariates(command)
    command.add_argument("--dry-run", action="store_true", help="say what would be done, and write nothing")
    command.add_argument(
        "--masks", metavar="DIR", help="measure DIR/<visit>/seg_sa.nii.gz instead of segmenting"
    )
    command.add_argument("--mask-labels", metavar="ORDER", help="for --masks, such as lv=1,myocardium=2,rv=3")
    add_run_options(command)

    command = add(commands.ingest, "convert scans to Zarr without analysing them")
    add_inputs(command)
    add_output(command)
    add_cluster(command)

    command = add(commands.check_gpu, "compare a GPU's results with the CPU's, and time both")
    add_inputs(command)
    add_workers(command)

    add(commands.status, "count visits by status and reason").add_argument("out", metavar="OUT")

    command = add(commands.export, "write masks or images as NIfTI, meshes, or the tables as CSV")
    command.add_argument("out", metavar="OUT")
    command.add_argument("--masks", type=Path, metavar="DIR", help="write DIR/<visit>/seg_sa.nii.gz")
    command.add_argument("--images", type=Path, metavar="DIR", help="write DIR/<visit>/sa.nii.gz")
    command.add_argument("--meshes", type=Path, metavar="DIR", help="write the 3D meshes into DIR/<visit>/")
    command.add_argument("--csv", type=Path, metavar="DIR", help="write DIR/<table>.csv")

    command = add(commands.withdraw, "remove participants from OUT, and keep them out of later runs")
    command.add_argument("out", metavar="OUT")
    command.add_argument("ids_file", type=Path, metavar="IDS_FILE", help="one ID a line")


def add_publishing(add: AddCommand) -> None:
    command = add(commands.ranges, "reference ranges by sex and age, of a run or of any table of indices")
    command.add_argument("source", metavar="OUT|TABLE")
    add_covariates(command)
    command.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="a .parquet or .csv to write, leaving OUT as it is"
    )
    command.add_argument(
        "--by",
        type=names,
        action="extend",
        default=[],
        metavar="COLUMN",
        help="further strata, such as centre",
    )
    command.add_argument("--where", metavar="CONDITION", help='a healthy subset: "bmi < 30 and smoker == 0"')
    command.add_argument(
        "--age-bands",
        type=ages,
        metavar="AGES",
        help="40,60,80 gives 40-59 and 60-79; default: 45-54, 55-64, ...",
    )

    command = add(commands.report, "write OUT/report.html, which holds no individual's data, and its figures")
    command.add_argument("out", metavar="OUT")

    command = add(commands.compare, "bias, limits of agreement and more, between two tables of indices")
    command.add_argument("first", metavar="TABLE", help="the reference: a table or an OUT")
    command.add_argument("second", metavar="TABLE")
    command.add_argument(
        "-o", "--output", type=Path, default=Path("comparison"), metavar="DIR", help="default: comparison"
    )


def add_learning(add: AddCommand) -> None:
    command = add(commands.train, "train a model on labelled scans; call it again to resume")
    command.add_argument("model", choices=MODELS)
    command.add_argument(
        "data", type=Path, metavar="DATA", help="labelled scans, or a file from `cohort pack`"
    )
    command.add_argument("-o", "--out", type=Path, required=True, metavar="DIR", help="where the weights go")
    command.add_argument("--steps", type=int, metavar="N", help="default: as many as the shipped model had")
    command.add_argument(
        "--fine-tune", action="store_true", help="start from the shipped locator or segmenter"
    )
    add_device(command)

    command = add(commands.pack, "crop labelled scans into one small file to train from on another machine")
    command.add_argument("data", type=Path, metavar="DATA")
    command.add_argument("-o", "--out", type=Path, required=True, metavar="FILE.npz")

    command = add(commands.evaluate, "run on labelled scans, and report overlap and errors of the indices")
    command.add_argument("data", type=Path, metavar="DATA")
    command.add_argument("-o", "--out", type=Path, metavar="FILE.parquet", help="write each subject's scores")
    command.add_argument("--include-seen", action="store_true", help="score training subjects too, marked")
    command.add_argument(
        "--parts", nargs="+", choices=EVALUATION_PARTS, default=EVALUATION_PARTS, help="default: all"
    )
    add_run_options(command)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cohort", description="Measure the hearts of a cohort from cine MR."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(action: Callable[..., int], summary: str) -> argparse.ArgumentParser:
        command = subparsers.add_parser(action.__name__.replace("_", "-"), help=summary, description=summary)
        command.set_defaults(action=action)
        return command

    for add_commands in (add_measuring, add_publishing, add_learning):
        add_commands(add)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    # A job's time limit ends a run as tidily as Ctrl-C does.
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return int(options.pop("action")(**options))
    except (UsageError, OSError) as error:
        print(f"cohort: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("cohort: interrupted; the same command goes on from here", file=sys.stderr)
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, earlier)
