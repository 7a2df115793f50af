import os
from pathlib import Path

import pytest
import torch

import cohort
from cohort.pipeline.models import load_models
from cohort.pipeline.settings import Settings
from tests.studies import phantom_slices, write_zip

torch.set_num_threads(1)  # As in the workers.


@pytest.fixture(scope="session")
def data():
    """The real scans. In CI, a run without them would pass with accuracy unchecked."""
    if not os.environ.get("COHORT_DATA"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("COHORT_DATA is not set")
    return Path(os.environ["COHORT_DATA"])


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """(input, output) of a run on two phantoms and a broken archive. Copy them before changing them."""
    root = tmp_path_factory.mktemp("finished")
    for seed in (0, 1):
        write_zip(root / "in" / f"900000{seed}_20209_2_0.zip", phantom_slices(seed))
    (root / "in" / "9000002_20209_2_0.zip").write_bytes(b"PK\3\4 cut short")
    cohort.run(root / "in", root / "out", progress=False)
    return root / "in", root / "out"


@pytest.fixture(scope="session")
def models():
    return load_models(settings := Settings(device="cpu"), settings.provenance()["method"])
