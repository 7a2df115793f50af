"""The commands that take the tables to a paper."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import cohort
from cohort.cli.messages import tell
from cohort.cli.options import AddCommand, add_covariates
from cohort.storage.files import location

if TYPE_CHECKING:
    pass


def ranges(source: str, output: Path | None, **options: Any) -> int:
    if not output and not location(source).is_dir():
        output = Path("reference_ranges.parquet")
    found = cohort.ranges(source, output=output, **options)
    tell(found.messages)
    print(f"{found}\nWrote {output or location(source) / 'tables' / 'reference_ranges.parquet'}")
    return 0


def report(out: str) -> int:
    print(f"Wrote {cohort.report(out)}")
    return 0


def compare(output: Path, **tables: str) -> int:
    comparison = cohort.compare(output=output, **tables)
    tell(comparison.messages)
    print(f"{comparison}\nDifferences are the second minus the first. Wrote {output / 'comparison.html'}")
    return 0


def ages(text: str) -> list[int]:
    return [int(age) for age in text.split(",")]


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def add_commands(add: AddCommand) -> None:
    command = add(ranges, "reference ranges by sex and age, of a run or of any table of indices")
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

    command = add(report, "write OUT/report.html, which holds no individual's data, and its figures")
    command.add_argument("out", metavar="OUT")

    command = add(compare, "bias, limits of agreement and more, between two tables of indices")
    command.add_argument("first", metavar="TABLE", help="the reference: a table or an OUT")
    command.add_argument("second", metavar="TABLE")
    command.add_argument(
        "-o", "--output", type=Path, default=Path("comparison"), metavar="DIR", help="default: comparison"
    )
