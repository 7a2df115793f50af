"""`cohort withdraw`: removing participants for good."""

from collections.abc import Sequence
from pathlib import Path

from cohort.results import PathLike
from cohort.storage.store import Store


def remove_participants(store: Store, subject_ids: Sequence[str]) -> int:
    """Delete all that the locked store holds of everyone withdrawn so far; return how many visits went."""
    # Listed first, so that the next run finishes a removal that was interrupted.
    withdrawn = store.withdraw(subject_ids)
    if not withdrawn:
        return 0
    from cohort.publishing import forget, refresh
    from cohort.storage.tables import drop_participants

    forget(store, withdrawn)
    removed = store.remove_visits(withdrawn)
    if removed or subject_ids:
        drop_participants(store)
        refresh(store)
    return removed


def withdraw(out: PathLike, ids_file: PathLike) -> int:
    """Remove these participants from `out`, and keep them out of later runs. Returns the visits removed."""
    from cohort.storage.id_lists import read_ids

    store, subject_ids = Store.open(out), read_ids(Path(ids_file))
    with store.locked():
        return remove_participants(store, subject_ids)
