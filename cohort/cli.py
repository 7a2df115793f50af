"""The command line. Each command is a thin call into the Python API."""

import argparse
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cohort
from cohort.method import DEVICES, MODELS, PRECISIONS
from cohort.storage.errors import UsageError

INTERRUPTED = 130


def demo(out: Path) -> int:
    table = cohort.demo(out)
    print("Synthetic phantoms, not people: each measured value beside the true one.\n")
    print(table.to_string(float_format="{:.1f}".format))
    print(f"\nThe tables are in {out / 'tables'}")
    return 0


def run(**options: Any) -> int:
    outcome = cohort.run(**options)
    examples = {why: path for path, why in reversed(outcome.skipped)}
    for why, count in Counter(why for _, why in outcome.skipped).items():
        print(f"Passed over {count}: {why}, such as {examples[why]}", file=sys.stderr)
    print(f"Measured {outcome.measured} now. {options['out'] / 'tables'} holds:\n{outcome.tally}")
    if not outcome.tally.counts:
        print("cohort: found no zip archives, DICOM folders or sa.nii.gz files to measure", file=sys.stderr)
    return 0 if outcome.tally.with_values else 1


def status(out: Path) -> int:
    print(cohort.status(out))
    return 0


def export(**options: Any) -> int:
    print(f"Exported {cohort.export(**options)} visits")
    return 0


def train(**options: Any) -> int:
    print(f"Wrote {cohort.train(**options)}")
    return 0


def pack(data: Path, out: Path) -> int:
    print(f"Wrote {cohort.pack(data, out)}")
    return 0


def evaluate(out: Path | None, **options: Any) -> int:
    evaluation = cohort.evaluate(**options)
    print(evaluation)
    if out:
        evaluation.subjects.to_parquet(out)
    return 0


def add_device(command: argparse.ArgumentParser) -> None:
    command.add_argument("--device", choices=DEVICES, default="auto", help="default: CUDA if there is a GPU")


def add_run_options(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--models", type=Path, metavar="DIR", help="weights to use instead of the shipped ones"
    )
    command.add_argument(
        "--workers", type=int, metavar="N", help="default: as many as cores and memory allow"
    )
    add_device(command)
    command.add_argument(
        "--precision", choices=PRECISIONS, default="auto", help="default: bfloat16 where the hardware has it"
    )
    command.add_argument("--scheduler", metavar="ADDRESS", help="a running Dask scheduler to use")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cohort", description="Measure the hearts of a cohort from cine MR."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(action: Callable[..., int], summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(action.__name__, help=summary, description=summary)
        command.set_defaults(action=action)
        return command

    command = add(demo, "measure a few synthetic hearts whose volumes are known")
    command.add_argument("-o", "--out", type=Path, default=Path("demo"), help="default: demo")

    command = add(run, "measure every visit that OUT doesn't hold yet, and write the tables")
    command.add_argument(
        "inputs", nargs="+", type=Path, metavar="INPUT", help="a folder, a zip or a NIfTI cine"
    )
    command.add_argument("-o", "--out", type=Path, required=True, help="the output folder")
    add_run_options(command)

    add(status, "count visits by status and reason").add_argument("out", type=Path, metavar="OUT")

    command = add(export, "write masks or images as NIfTI")
    command.add_argument("out", type=Path, metavar="OUT")
    command.add_argument("--masks", type=Path, metavar="DIR", help="write DIR/<visit>/seg_sa.nii.gz")
    command.add_argument("--images", type=Path, metavar="DIR", help="write DIR/<visit>/sa.nii.gz")

    command = add(train, "train a model on labelled scans; call it again to resume")
    command.add_argument("model", choices=MODELS)
    command.add_argument(
        "data", type=Path, metavar="DATA", help="labelled scans, or a file from `cohort pack`"
    )
    command.add_argument("-o", "--out", type=Path, required=True, metavar="DIR", help="where the weights go")
    command.add_argument("--steps", type=int, metavar="N", help="default: as many as the shipped model had")
    add_device(command)

    command = add(pack, "crop labelled scans into one small file to train from on another machine")
    command.add_argument("data", type=Path, metavar="DATA")
    command.add_argument("-o", "--out", type=Path, required=True, metavar="FILE.npz")

    command = add(evaluate, "run on labelled scans, and report overlap and errors of the indices")
    command.add_argument("data", type=Path, metavar="DATA")
    command.add_argument("-o", "--out", type=Path, metavar="FILE.parquet", help="write each subject's scores")
    command.add_argument("--include-seen", action="store_true", help="score training subjects too, marked")
    add_run_options(command)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    try:
        return int(options.pop("action")(**options))
    except (UsageError, OSError) as error:
        print(f"cohort: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("cohort: interrupted; the same command goes on from here", file=sys.stderr)
        return INTERRUPTED
