"""Measuring what a store already holds, as `cohort run -o OUT` does, but without a cluster."""

from cohort.execution.jobs import plan_jobs
from cohort.execution.measure_visit import measure_visit
from cohort.pipeline.settings import Settings
from cohort.storage.tables.from_records import write_tables


def measure_stored(store, **settings):
    """Returns the records by name."""
    settings = Settings.of(**settings, last_run=store.about())
    for job in plan_jobs([], store, settings.provenance()["method"], settings.masks):
        measure_visit(job, store, settings)
    store.describe(settings.provenance())
    write_tables(store)
    return {record.name: record for record in store.records()}
