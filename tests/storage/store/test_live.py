import pytest

from cohort.storage.store import live
from cohort.storage.store.folder import Store
from cohort.storage.store.reviews import review_path
from tests.reviewing import beat, reviewed
from tests.simulation import record_of, simulate


@pytest.fixture
def store(tmp_path):
    return Store.create(tmp_path / "out")


def test_a_run_that_falls_silent_counts_as_stopped(store):
    beat(store.root, 100)
    progress = live.read_progress(store)
    assert (progress.state, progress.left_s) == ("running", pytest.approx(1800))
    for finished, state in ((False, "stopped"), (True, "finished")):
        beat(store.root, 100, silent_s=61, finished=finished)
        assert (live.read_progress(store).state, live.read_progress(store).left_s) == (state, None)


def test_records_are_read_a_step_at_a_time_before_there_is_a_table(store, monkeypatch):
    monkeypatch.setattr(live, "RECORDS_A_STEP", 4)
    for _, row in simulate(10).iterrows():
        store.write_record(record_of(row))
    indices = live.LiveIndices(store)
    steps = [(indices.step(), len(indices.visits)) for _ in range(4)]
    assert steps == [(True, 4), (True, 8), (True, 10), (False, 10)]


def test_reviews_are_followed_as_they_come_change_and_go(store):
    row, reviews = simulate(1).loc[0], live.LiveReviews(store)
    for decision in ("accepted", "rejected"):
        reviewed(store, row, decision)
        reviews.step()
        assert reviews.by_name["9000001_2"].standing.action == decision
    review_path(store, "9000001_2").unlink()
    reviews.step()
    assert (reviews.by_name, reviews.changes) == ({}, 3)
