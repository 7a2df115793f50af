"""The commands that train and score models."""

from pathlib import Path
from typing import Any

import cohort
from cohort.cli.options import AddCommand, add_device, add_run_options
from cohort.evaluation.parts import EVALUATION_PARTS
from cohort.pipeline.model_files import MODELS
from cohort.storage.own_files import check_own, write_own


def train(**options: Any) -> int:
    print(f"Wrote {cohort.train(**options)}")
    return 0


def pack(data: Path, out: Path) -> int:
    print(f"Wrote {cohort.pack(data, out)}")
    return 0


def evaluate(out: Path | None, impute: bool | None, **options: Any) -> int:
    if out:
        check_own(out)
    evaluation = cohort.evaluate(impute=impute is not False, **options)
    print(evaluation)
    if out:
        write_own(out, evaluation.subjects.to_parquet())
    return 0


def add_commands(add: AddCommand) -> None:
    command = add(train, "train a model on labelled scans; call it again to resume")
    command.add_argument("model", choices=MODELS, help="which model")
    command.add_argument(
        "data", type=Path, metavar="DATA", help="labelled scans, or a file from `cohort pack`"
    )
    command.add_argument("-o", "--out", type=Path, required=True, metavar="DIR", help="where the weights go")
    command.add_argument(
        "--steps",
        type=int,
        metavar="N",
        help="steps for each network; default: as many as the shipped model had",
    )
    command.add_argument(
        "--fine-tune", action="store_true", help="start from the shipped locator, segmenter or long_axis"
    )
    add_device(command)

    command = add(pack, "crop labelled scans into one small file to train from on another machine")
    command.add_argument("data", type=Path, metavar="DATA", help="labelled scans")
    command.add_argument(
        "-o", "--out", type=Path, required=True, metavar="FILE.npz", help="the file to write"
    )

    command = add(evaluate, "run on labelled scans, and report overlap and errors of the indices")
    command.add_argument("data", type=Path, metavar="DATA", help="labelled scans")
    command.add_argument("-o", "--out", type=Path, metavar="FILE.parquet", help="write each subject's scores")
    command.add_argument("--include-seen", action="store_true", help="score training subjects too, marked")
    command.add_argument(
        "--parts",
        nargs="+",
        choices=EVALUATION_PARTS,
        default=EVALUATION_PARTS,
        help="what to score; default: all",
    )
    add_run_options(command)
