"""What import-linter's contracts don't hold."""

import graphlib
import tomllib
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def imports():
    return grimp.build_graph("cohort", cache_dir=None)


def test_no_module_imports_itself_by_way_of_others(imports):
    needs = {module: imports.find_modules_directly_imported_by(module) for module in imports.modules}
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) > 100


def test_a_run_imports_no_training_code(imports):
    for entry in ("cohort.api.run", "cohort.execution.measure_visit"):
        assert not [
            name for name in imports.find_upstream_modules(entry) if name.startswith("cohort.training")
        ]


def test_the_wheel_lists_every_package(imports):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert {module.rpartition(".")[0] for module in imports.modules} - {""} <= set(listed)


def test_the_wheel_lists_every_file_that_is_not_code():
    setup = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    folders = {name: ROOT.joinpath(*name.split(".")) for name in setup["packages"]}
    held = {
        path for folder in folders.values() for each in ("*.*", "[!_.]*/*.*") for path in folder.glob(each)
    }
    listed = {
        path
        for name, patterns in setup["package-data"].items()
        for pattern in patterns
        for path in folders[name].glob(pattern)
    }
    assert {path for path in held if path.suffix != ".py" and not path.name.startswith(".")} == listed
