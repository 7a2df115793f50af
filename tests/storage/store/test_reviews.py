import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from cohort import UsageError
from cohort.kernels.values import Finding
from cohort.storage.store import open_visits
from cohort.storage.store.folder import Store
from cohort.storage.store.live import rows_of
from cohort.storage.store.reviews import (
    OutOfDateError,
    decide,
    decisions,
    forget_reviews,
    read_reviews,
    review_of,
    review_path,
)
from tests.reviewing import as_seen_now
from tests.simulation import record_of, simulate

DOUBT = Finding("broken ring", "the wall of slice 3 is open; in frame 0: look")


@pytest.fixture
def record():
    return replace(record_of(simulate(1).loc[0]), status="flagged", findings=[DOUBT])


@pytest.fixture
def store(tmp_path, record):
    store = Store.create(tmp_path / "out")
    store.write_record(record)
    return store


def in_force(store, record):
    row = decisions(read_reviews(store), rows_of([record])).iloc[0]
    return row["decision"], row["changed"]


def with_edv(record, factor):
    return replace(record, indices=record.indices | {"lv_edv_ml": factor * record.indices["lv_edv_ml"]})


def test_undoing_brings_back_the_decision_before_and_the_history_keeps_all(store, record):
    steps = [("rejected", "rejected"), ("accepted", "accepted"), ("undone", "rejected"), ("undone", "")]
    for number, (action, then) in enumerate(steps):
        decide(store, as_seen_now(store, record), action, f"reviewer {number}")
        assert in_force(store, record) == (then, False)
    history = [(entry.action, entry.reviewer) for entry in review_of(store, record).history]
    assert history == [(action, f"reviewer {number}") for number, (action, _) in enumerate(steps)]
    with pytest.raises(UsageError, match="no decision to undo"):
        decide(store, as_seen_now(store, record), "undone", "first")


def test_of_reviewers_who_decide_in_the_same_moment_only_one_is_heard(store, record):
    seen = as_seen_now(store, record)
    with ThreadPoolExecutor(6) as pool:
        attempts = [pool.submit(decide, store, seen, "rejected", str(number)) for number in range(6)]
    assert sum(isinstance(attempt.exception(), OutOfDateError) for attempt in attempts) == 5
    assert len(review_of(store, record).history) == 1


@pytest.mark.parametrize("change", [{"method": ""}, {"findings": []}, {"indices": {"ed_frame": 3}}])
def test_a_decision_on_a_result_that_has_changed_is_refused(store, record, change):
    seen = as_seen_now(store, record)
    store.write_record(replace(record, **change))
    with pytest.raises(OutOfDateError, match="measured again"):
        decide(store, seen, "accepted", "first")
    assert read_reviews(store) == []


def write_format_1(store, record, decision):
    """As release 0.1.0 wrote it."""
    names = ("lv_edv_ml", "lv_esv_ml", "lv_mass_g", "rv_edv_ml", "rv_esv_ml")
    stored = {"format_version": 1, "decided": "2026-01-02T03:04:05+00:00", "subject_id": record.subject_id}
    stored |= {"visit": 2, "decision": decision, "reason": str(DOUBT)}
    review_path(store, record.name).write_text(
        json.dumps(stored | {name: record.indices[name] for name in names})
    )


@pytest.mark.parametrize("is_format_1", [True, False])
@pytest.mark.parametrize(("decision", "once_changed"), [("accepted", ""), ("rejected", "rejected")])
def test_an_acceptance_lapses_with_other_values_or_a_new_cause(
    store, record, is_format_1, decision, once_changed
):
    if is_format_1:
        write_format_1(store, record, decision)
    else:
        decide(store, as_seen_now(store, record), decision, "first")
    reworded = replace(record, findings=[replace(DOUBT, message="in other words")])
    for same in (record, reworded, with_edv(record, 1.005), replace(record, status="ok", findings=[])):
        assert in_force(store, same) == (decision, False)
    for other in (with_edv(record, 1.02), replace(record, findings=[DOUBT, Finding("blank image")])):
        assert in_force(store, other) == (once_changed, True)


def test_a_decision_of_format_1_stays_in_the_history(store, record):
    write_format_1(store, record, "rejected")
    for action in ("accepted", "undone"):
        decide(store, as_seen_now(store, record), action, "first")
    assert review_of(store, record).standing.time == "2026-01-02T03:04:05+00:00"
    assert in_force(store, record) == ("rejected", False)


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff\xfe\xfd", b'{"format_version": 2}'])
def test_a_damaged_review_is_named(store, record, content):
    review_path(store, record.name).write_bytes(content)
    with pytest.raises(UsageError, match=f"{record.name}.json is damaged"):
        read_reviews(store)


def test_a_hold_ends_when_it_is_not_renewed_or_its_person_withdraws(store, record, monkeypatch):
    open_visits.hold(store, "one", record.name, "first")
    assert open_visits.held_by_others(store, "one") == {}
    assert open_visits.held_by_others(store, "two") == {record.name: "first"}
    forget_reviews(store, {record.subject_id})
    assert open_visits.held_by_others(store, "two") == {}
    monkeypatch.setattr(open_visits, "HELD_FOR_S", -1)
    open_visits.hold(store, "one", record.name, "first")
    assert open_visits.held_by_others(store, "two") == {}
