"""The commands that read or amend an output folder."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import cohort
from cohort.cli.options import AddCommand

if TYPE_CHECKING:
    pass


def status(out: str) -> int:
    print(cohort.status(out))
    return 0


def export(**options: Any) -> int:
    print(f"Exported {cohort.export(**options)} visits")
    return 0


def withdraw(out: str, ids_file: Path) -> int:
    print(f"Removed {cohort.withdraw(out, ids_file)} visits")
    return 0


def add_commands(add: AddCommand) -> None:
    add(status, "count visits by status and reason").add_argument("out", metavar="OUT")

    command = add(export, "write masks or images as NIfTI, meshes, or the tables as CSV")
    command.add_argument("out", metavar="OUT")
    command.add_argument("--masks", type=Path, metavar="DIR", help="write DIR/<visit>/seg_sa.nii.gz")
    command.add_argument("--images", type=Path, metavar="DIR", help="write DIR/<visit>/sa.nii.gz")
    command.add_argument("--meshes", type=Path, metavar="DIR", help="write the 3D meshes into DIR/<visit>/")
    command.add_argument("--csv", type=Path, metavar="DIR", help="write DIR/<table>.csv")

    command = add(withdraw, "remove participants from OUT, and keep them out of later runs")
    command.add_argument("out", metavar="OUT")
    command.add_argument("ids_file", type=Path, metavar="IDS_FILE", help="one ID a line")
