"""What needs no browser: the order in which visits come, and folders in odd states."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import cohort
from cohort.reports.dashboard import worklist
from cohort.reports.dashboard.widget import FILM_SLOTS
from cohort.storage.store.folder import Store
from cohort.storage.store.reviews import read_reviews, review_of
from tests.reviewing import reviewed

FORMAT_1 = Path(__file__).parents[2] / "fixtures/format_1"


@pytest.fixture
def board(store):
    board = cohort.dashboard(store.root)
    board.rest()  # So that it knows only what each test lets it find out.
    yield board
    board.close()


def test_an_empty_folder_opens(tmp_path):
    board = cohort.dashboard(Store.create(tmp_path / "out").root)
    board.rest()
    board.follow()
    assert board.desk.skip() == "There was no other visit to go to"
    assert board.widget.overview["tally"] == "0 ok · 0 flagged · 0 failed"
    board.close()


def test_the_queue_passes_what_another_reviewer_decided_a_moment_ago(store, people, board):
    board.desk.lead_on()
    reviewed(store, people.loc[1], "rejected", "second")
    board.desk.decide(board.desk.screen.seen, "accepted")
    assert board.desk.name == "9000003_2"


def test_skipping_goes_past_the_end_of_the_list(board, monkeypatch):
    monkeypatch.setattr(worklist, "MOST_LISTED", 2)
    board.desk.find(worklist.TO_REVIEW, "")
    for number in range(1, 6):
        assert board.desk.name == f"900000{number}_2"
        board.desk.skip()


def test_a_visit_whose_record_is_gone_does_not_block_the_queue(store, board):
    store.record_path("9000001_2").unlink()
    with pytest.raises(cohort.UsageError, match="no record of 9000001_2"):
        board.desk.lead_on()
    board.desk.skip()
    assert board.desk.name == "9000002_2"


def test_undo_leaves_a_later_decision_of_another_reviewer_alone(store, people, board):
    board.desk.lead_on()
    board.desk.decide(board.desk.screen.seen, "accepted")
    reviewed(store, people.loc[0], "rejected", "second")
    with pytest.raises(cohort.UsageError, match="replaced"):
        board.desk.undo_last("9000001_2")
    assert read_reviews(store)[0].standing.reviewer == "second"


def test_undo_straight_after_a_refused_decision_leaves_the_one_before_alone(store, people, board):
    board.desk.lead_on()
    board.desk.decide(board.desk.screen.seen, "accepted")
    reviewed(store, people.loc[1], "accepted", "second")
    with pytest.raises(cohort.UsageError, match="Nothing was done"):
        board.desk.decide(board.desk.screen.seen, "rejected")
    with pytest.raises(cohort.UsageError, match="no decision of yours on 9000002_2"):
        board.desk.undo_last("9000002_2")
    assert [review.standing.action for review in read_reviews(store)] == ["accepted", "accepted"]


@pytest.mark.parametrize(
    ("search", "first"), [("CUT short", "Case-X_2"), (" case-x ", "Case-X_2"), ("3", "9000003_2")]
)
def test_a_search_finds_ids_and_then_reasons(board, search, first):
    board.desk.find(worklist.TO_REVIEW, search)
    assert board.desk.name == first


def test_only_the_visit_on_screen_can_be_decided(store, board):
    board.show("9000001_2")
    seen = board.desk.screen.seen
    board.show("9000002_2")
    with pytest.raises(cohort.UsageError, match="no longer on screen"):
        board.desk.decide(seen, "rejected")
    with pytest.raises(cohort.UsageError, match="no record of 9999999"):
        board.show("9999999")
    assert board.widget.screen is None and read_reviews(store) == []


def test_the_next_film_goes_to_the_browser_ahead_of_time_and_never_in_place_of_the_one_on_screen(board):
    board.show("9000001_2")
    widget, sent = board.widget, []
    first_slot = widget.screen["film"]["slot"]
    widget.observe(lambda change: sent.append(change["name"]), FILM_SLOTS)
    board.read_ahead()
    assert len(sent) == 1 and sent != [first_slot]
    board.answer({"kind": "next", "id": "1"}, [])
    assert sent == [widget.screen["film"]["slot"]] and widget.films[sent[0]] is board.desk.screen.film


def test_a_visit_that_was_read_ahead_is_read_again_once_it_has_changed(store, board):
    board.desk.lead_on()
    board.read_ahead()
    record = board.desk.read_ahead.record
    store.write_record(replace(record, method=""))
    board.desk.skip()
    assert board.desk.name == record.name and "being measured again" in board.desk.screen.problem


@pytest.mark.parametrize("lost", [".", "image/c", "mask/c", "imputed/c", "long_axis/c", "extras.npz"])
def test_a_visit_with_a_lost_file_cannot_be_decided(store, board, lost):
    path = store.zarr_path("9000002_2") / lost
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    board.show("9000002_2")
    assert "damaged or missing" in board.desk.screen.problem
    with pytest.raises(cohort.UsageError, match="no contours"):
        board.desk.decide(board.desk.screen.seen, "accepted")


def test_a_folder_of_release_0_1_0_can_be_reviewed_and_keeps_its_decisions(tmp_path):
    store = Store.open(shutil.copytree(FORMAT_1, tmp_path / "out", copy_function=shutil.copyfile))
    earlier = {review.name: review.history for review in read_reviews(store)}
    board = cohort.dashboard(store.root)
    board.rest()
    board.desk.find(worklist.DECIDED, "")
    name = board.desk.name
    assert set(board.worklist.names) == set(earlier) and board.desk.screen.film.tiles
    board.desk.decide(board.desk.screen.seen, "rejected")
    history = review_of(store, store.read_record(name)).history
    assert history[:-1] == earlier[name] and history[-1].action == "rejected"
    board.close()
