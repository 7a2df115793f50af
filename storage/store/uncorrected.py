"""A visit as it was before its first correction, where today's release couldn't measure it so again."""

import json
from dataclasses import replace
from pathlib import Path

from cohort.storage.files import copy_tree, remove_tree
from cohort.storage.store.contents import write_json
from cohort.storage.store.folder import Store
from cohort.storage.store.migrations import record_from
from cohort.storage.store.records import Record


def folder_of(store: Store, record: Record) -> Path:
    return store.corrections / record.name / "uncorrected"


def keep_uncorrected(store: Store, record: Record) -> None:
    remove_tree(folder := folder_of(store, record))
    copy_tree(store.zarr_path(record.name), folder / "visit.zarr")
    write_json(folder / "record.json", record)


def restore_uncorrected(store: Store, now: Record) -> bool:
    """Put it back, if it is still what the folder's last run would give. Returns whether it did."""
    path = folder_of(store, now) / "record.json"
    if not path.exists():
        return False
    then = record_from(json.loads(path.read_bytes()))
    if then.method != store.about().get("method") or then.origin != now.origin:
        return False
    store.write_record(replace(now, method=""))  # Its masks are about to go.
    with store.publishing(now.name) as draft:
        copy_tree(path.with_name("visit.zarr"), draft)
    store.write_record(then)
    return True
