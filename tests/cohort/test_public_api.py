"""What `import cohort` offers, as an editor and `help` show it."""

import inspect
import re

import pytest

import cohort
from cohort.cli.main import build_parser

FUNCTIONS = [name for name in cohort.__all__ if name != "UsageError"]


def test_dir_lists_a_function_for_each_command():
    commands = re.findall(r"^    ([a-z-]+)(?:  |$)", build_parser().format_help(), re.M)
    assert len(commands) > 10
    assert {command.replace("-", "_") for command in commands} | {"dashboard", "UsageError"} <= set(
        dir(cohort)
    )


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_documents_each_parameter_and_no_others(name):
    function = getattr(cohort, name)
    arguments = inspect.getdoc(function).partition("\nArgs:\n")[2].partition("\n\n")[0]
    documented = re.findall(r"^    \*{0,2}(\w+): \S", arguments, re.M)
    assert sorted(documented) == sorted(inspect.signature(function).parameters)
