import shutil

import pytest


@pytest.fixture
def out(finished, tmp_path):
    """A copy of the finished run's output, to change."""
    return shutil.copytree(finished[1], tmp_path / "out")
