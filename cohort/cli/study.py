"""The commands that take the tables to a paper."""

import argparse
from pathlib import Path
from typing import Any

import cohort
from cohort.cli.messages import tell
from cohort.cli.options import AddCommand, add_covariates
from cohort.storage.files import location


def ranges(source: str, output: Path | None, **options: Any) -> int:
    if not output and not location(source).is_dir():
        output = Path("reference_ranges.parquet")
    found = cohort.ranges(source, output=output, **options)
    tell(found.messages)
    print(f"{found.summary()}\nWrote {output or location(source) / 'tables' / 'reference_ranges.parquet'}")
    if output:
        print(f"The other tables are beside it as {output.stem}_*{output.suffix}, and some hold individuals")
    return 0


def report(source: str, output: Path | None, **options: Any) -> int:
    from cohort.api.range_request import Request
    from cohort.api.report import report_with_messages

    page, messages = report_with_messages(source, output, Request(**options))
    tell(messages)
    print(f"Wrote {page}")
    return 0


def compare(output: Path, **options: Any) -> int:
    comparison = cohort.compare(output=output, **options)
    tell(comparison.messages)
    print(
        f"{comparison.summary()}\nDifferences are the second minus the first. Wrote {output / 'comparison.html'}"
    )
    if comparison.is_paired:
        print(f"The pairs that disagree most are in {output / 'disagreements.csv'}")
    return 0


def numbers(text: str) -> list[int]:
    return [int(number) for number in text.split(",")] if text.strip() else []


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def add_range_options(command: argparse.ArgumentParser, output: str) -> None:
    add = command.add_argument
    add("source", metavar="OUT|TABLE", help="an output folder, or any table of indices")
    add_covariates(command)
    add("-o", "--output", type=Path, metavar="FILE", help=f"{output} to write, leaving OUT as it is")
    add("--by", type=names, action="extend", metavar="COLUMN", help="further strata, such as centre")
    add("--where", metavar="CONDITION", help='a healthy subset: "bmi < 30 and smoker == 0"')
    add(
        "--age-bands",
        type=numbers,
        metavar="AGES",
        help="40,60,80 gives 40-59 and 60-79; default: 45-54, 55-64, ...",
    )
    add(
        "--reset",
        action="store_true",
        help='forget the saved --by, --where and --age-bands; "" clears just one',
    )


def add_commands(add: AddCommand) -> None:
    command = add(ranges, "reference ranges by sex and age, of a run or of any table of indices")
    add_range_options(command, "a .parquet or .csv")

    command = add(report, "write report.html, which holds no individual's data, and its figures")
    add_range_options(command, "an .html file")

    command = add(compare, "bias, limits of agreement and more, between two tables or two visits")
    command.add_argument("first", metavar="TABLE", help="the reference: a table or an OUT")
    command.add_argument(
        "second",
        metavar="TABLE",
        nargs="?",
        help="the table to compare; default: another visit from the first",
    )
    command.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("comparison"),
        metavar="DIR",
        help="a folder for the results; default: comparison",
    )
    command.add_argument(
        "--visits", type=numbers, metavar="A,B", help="pair visit A of the first with visit B of the second"
    )
    command.add_argument("--acquired", action="store_true", help="use the values without imputed slices")
