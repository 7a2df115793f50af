import shutil

import pytest

import cohort
from cohort.kernels.values import Finding
from cohort.storage.store.folder import Store
from tests.reviewing import add_visit, beat
from tests.simulation import record_of, simulate, write_out

FINDINGS = [
    Finding("doubtful contours", "in <b>3</b> slices; look: there"),
    Finding("broken ring", "the wall is open", slice=2, frame=4),
]


@pytest.fixture(scope="session")
def people():
    """The queue starts 9000001 to 9000006, of which the first three are flagged. `Case-X` failed."""
    frame = simulate(400).assign(age_years=60.0, causes=None)
    frame["quality_score"] = 0.5 + frame["quality_score"] / 2
    frame.loc[:5, "quality_score"] = [0.2, 0.3, 0.4, 0.05, 0.1, 0.15]
    frame.loc[:2, ["status", "reason", "causes"]] = "flagged", "doubtful contours: 3", "doubtful contours"
    failure = "Case-X", "failed", "unreadable archive: cut short", "unreadable archive"
    frame.loc[99, ["subject_id", "status", "reason", "causes"]] = failure
    return frame


@pytest.fixture(scope="session")
def original(tmp_path_factory, people):
    out, covariates = write_out(tmp_path_factory.mktemp("original"), people[:100])
    cohort.ranges(out, covariates=covariates, where="smoker = 0")
    store = Store.open(out)
    for _, row in people[6:100].iterrows():
        store.write_record(record_of(row))
    add_visit(store, people.loc[0], findings=FINDINGS)
    for _, row in people[1:6].iterrows():
        add_visit(store, row)
    return out


@pytest.fixture
def store(original, tmp_path):
    """A run that has a hundred visits in its table, and is going on. The first six have scans."""
    out = shutil.copytree(original, tmp_path / "out")
    beat(out, 100)
    return Store.open(out)
