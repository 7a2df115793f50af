"""Reviewers' decisions on simulated visits."""

from cohort.storage.store.reviews import decide
from tests.simulation import record_of


def reviewed(store, row, decision):
    """Give a row of `simulate` its record, and decide on it. None takes the last decision back."""
    store.write_record(record_of(row))
    decide(store, row, decision)
