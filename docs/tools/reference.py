"""The manual's reference pages, written from the code. `make docs` runs this."""

import argparse
import inspect
import re
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

import cohort
from cohort.cli.main import build_parser
from cohort.storage.tables.columns import TABLES
from cohort.storage.tables.range_columns import RANGE_TABLES

DOCS = Path(__file__).parents[1]
GENERATED = "<!-- `make docs` writes this page from the code: edit that instead. -->"


def prose(text: str) -> str:
    """Help text as one line of Markdown. A path such as `DIR/<visit>` would else pass for HTML."""
    pieces = re.split(r"(`[^`]*`)", " ".join(text.split()))
    for index in range(0, len(pieces), 2):
        plain = pieces[index].replace("<", r"\<")
        pieces[index] = re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)", plain)
    return "".join(pieces)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def page(title: str, *blocks: str) -> str:
    return "\n\n".join([f"# {title}", GENERATED, *filter(None, blocks)]) + "\n"


def sentence(text: str) -> str:
    return prose(text[:1].upper() + text[1:])


def commands() -> dict[str, argparse.ArgumentParser]:
    """argparse has no public way to list what a parser takes."""
    (choice,) = (each for each in build_parser()._actions if isinstance(each, argparse._SubParsersAction))
    return dict(choice.choices)


def argument_row(action: argparse.Action) -> list[str]:
    value = "|".join(action.choices) if action.choices else str(action.metavar or action.dest.upper())
    typed = " ".join(filter(None, [", ".join(action.option_strings), "" if action.nargs == 0 else value]))
    return [f"`{typed}`", sentence((action.help or "") % vars(action))]


def command_section(name: str, command: argparse.ArgumentParser) -> str:
    actions = [action for action in command._actions if action.dest != "help"]
    usage = argparse.HelpFormatter(f"cohort {name}", width=10_000)
    usage.add_usage(
        None, [action for action in actions if action.required or not action.option_strings], [], ""
    )
    return "\n\n".join(
        [
            f"## cohort {name}",
            sentence(f"{command.description}."),
            f"```text\n{usage.format_help().strip()}\n```",
            table(["Argument", "Meaning"], map(argument_row, actions)),
        ]
    )


def command_line() -> str:
    return page(
        "Command line",
        "`cohort COMMAND --help` prints the same. OUT is the output folder of a run. A command exits with 0 when"
        "\nit has done its job, 1 when it couldn't, 2 on a wrong call, and 130 when it is interrupted.",
        *(command_section(name, command) for name, command in commands().items()),
    )


def function_section(name: str) -> str:
    """From a docstring of paragraphs, of which two may start with `Args:` and `Returns:`."""
    function = getattr(cohort, name)
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    call = f"cohort.{name}{inspect.Signature(bare)}"
    blocks = [f"## cohort.{name}", f"```python\n{textwrap.fill(call, 100, subsequent_indent='    ')}\n```"]
    for paragraph in (inspect.getdoc(function) or "").split("\n\n"):
        heading, _, body = paragraph.partition(":\n")
        if heading == "Args":
            described = re.findall(r"^    \**(\w+): (.*(?:\n {8}.*)*)", body, re.M)
            rows = [[f"`{parameter}`", sentence(meaning)] for parameter, meaning in described]
            blocks.append(table(["Parameter", "Meaning"], rows))
        else:
            blocks.append(f"**{heading}:** {prose(body)}" if heading == "Returns" else prose(paragraph))
    return "\n\n".join(blocks)


def python_api() -> str:
    return page(
        "Python API",
        "Each [command](cli.md) is a function with the same options. A path may be text or a `pathlib.Path`."
        "\nA wrong call raises `cohort.UsageError`. [Running](running.md#from-python) has an example.",
        *(function_section(name) for name in sorted(cohort.__all__) if name != "UsageError"),
    )


def columns() -> str:
    sections = [
        f"## {each.name}.parquet\n\nOne row per {each.row}.\n\n"
        + table(
            ["Column", "Type", "Unit", "Meaning"],
            (
                [f"`{column.name}`", str(column.type), column.unit, prose(column.meaning)]
                for column in each.columns
            ),
        )
        for each in (TABLES | RANGE_TABLES).values()
    ]
    return page(
        "Columns",
        "The tables are in `OUT/tables/`. A value that couldn't be measured is null. Each Parquet field carries"
        "\nits `unit` and `description` as metadata. The [glossary](glossary.md) spells out the abbreviations.",
        *sections,
    )


PAGES = {"cli.md": command_line, "api.md": python_api, "columns.md": columns}

if __name__ == "__main__":
    for file_name, write in PAGES.items():
        (DOCS / file_name).write_text(write(), encoding="utf-8")
