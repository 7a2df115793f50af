from dataclasses import replace

import pytest

from cohort.storage.store import live
from cohort.storage.store.folder import Store
from cohort.storage.store.reviews import review_path
from tests.reviewing import beat, reviewed
from tests.simulation import record_of, simulate, write_out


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


def test_a_table_that_was_amended_does_not_hide_the_records_of_a_run_that_stopped(tmp_path):
    people = simulate(2)
    store = Store.open(write_out(tmp_path, people)[0])
    store.write_record(replace(record_of(people.loc[0]), status="flagged"))
    beat(store.root, 1, silent_s=61)
    store.table_path("indices").touch()
    (indices := live.LiveIndices(store)).step()
    assert indices.visits["status"].to_dict() == {"9000001_2": "flagged", "9000002_2": "ok"}


def test_reviews_are_followed_as_they_come_change_and_go(store):
    row, reviews = simulate(1).loc[0], live.LiveReviews(store)
    for decision in ("accepted", "rejected"):
        reviewed(store, row, decision)
        reviews.step()
        assert reviews.by_name["9000001_2"].standing.action == decision
    review_path(store, "9000001_2").unlink()
    reviews.step()
    assert (reviews.by_name, reviews.changes) == ({}, 3)
