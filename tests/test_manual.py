"""The manual against the product. `make site` checks its links."""

import doctest
import re
import shlex
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from cohort.cli.main import main
from docs.tools import reference

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


@pytest.mark.parametrize("name", reference.PAGES)
def test_a_generated_page_is_up_to_date(name):
    assert (DOCS / name).read_text("utf-8") == reference.PAGES[name](), "run `make docs`"


def test_every_argument_has_its_help():
    arguments = [each for command in reference.commands().values() for each in command._actions]
    assert arguments and not [each.dest for each in arguments if not each.help]


def test_the_changelog_begins_with_this_release():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.M)[1] == version


def is_as_shown(shown, printed):
    """`...` stands for anything. So does a number with decimals, as arithmetic differs between processors."""
    wanted = re.sub(r"\d+\.\d+", "...", shown)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(wanted, printed, flags)


def test_the_tutorial_does_what_it_says(tmp_path, monkeypatch, capsys):
    """Its `console` blocks are commands with their output, and its `pycon` blocks are doctests."""
    monkeypatch.chdir(tmp_path)
    names = {}
    tutorial = (DOCS / "tutorial.md").read_text("utf-8")
    for kind, block in re.findall(r"^```(console|pycon)\n(.*?)^```", tutorial, re.M | re.S):
        if kind == "pycon":
            for example in doctest.DocTestParser().get_examples(block):
                exec(compile(example.source, "tutorial.md", "single"), names)
                assert is_as_shown(example.want, printed := capsys.readouterr().out), printed
            continue
        for line, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.M):
            program, *arguments = shlex.split(line)
            if program == "cd":
                monkeypatch.chdir(*arguments)
                continue
            assert program == "cohort" and main(arguments) == 0, line
            assert is_as_shown(shown, printed := capsys.readouterr().out), printed

    assert pd.read_csv("ranges.csv")["lower"].notna().any()
    phenotypes = pd.read_csv("gwas/heart.tsv", sep="\t")
    assert list(phenotypes)[:2] == ["FID", "IID"] and phenotypes["lv_edv_ml"].count() == 13
