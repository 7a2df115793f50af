"""`cohort withdraw`: removing participants for good."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from cohort.storage.files import PathLike
from cohort.storage.store.folder import Store

BIOBANK_FOLDER = re.compile(r"(?P<eid>\d{7})(_20\d{3})?_\d(_\d+)?")


def with_aliases(subject_ids: set[str], names: Iterable[str]) -> set[str]:
    """UK Biobank visits in folders, such as 9000001_2 or 9000001_20209_2_0, have the folder's name as their ID."""
    matches = filter(None, map(BIOBANK_FOLDER.fullmatch, names))
    return subject_ids | {match[0] for match in matches if match["eid"] in subject_ids}


def remove_participants(store: Store, subject_ids: Sequence[str], arriving: Iterable[str] = ()) -> int:
    """Delete all that the locked store holds of everyone withdrawn so far; return how many visits went."""
    # Listed first, so that the next run finishes a removal that was interrupted.
    withdrawn = store.withdraw(subject_ids)
    if not withdrawn:
        return 0
    plain = (record.subject_id for record in store.records() if record.visit is None)
    withdrawn = store.withdraw(with_aliases(withdrawn, chain(plain, arriving)))
    from cohort.api.stored_ranges import forget, refresh
    from cohort.storage.tables.from_records import drop_participants

    forget(store, withdrawn)
    removed = store.remove_visits(withdrawn)
    if removed or subject_ids:
        drop_participants(store)
        refresh(store)
    return removed


def withdraw(out: PathLike, ids_file: PathLike) -> int:
    """Remove these participants from `out`, and keep them out of later runs. Returns the visits removed."""
    from cohort.storage.covariates.id_lists import read_ids

    store, subject_ids = Store.open(out), read_ids(Path(ids_file))
    with store.locked():
        return remove_participants(store, subject_ids)
