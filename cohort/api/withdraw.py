"""`cohort withdraw`: removing participants for good."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cohort.storage.covariates.id_lists import read_ids, some
from cohort.storage.errors import UsageError
from cohort.storage.files import PathLike
from cohort.storage.identity import Identity, identity_of
from cohort.storage.store.folder import Store
from cohort.storage.store.lookup import ids_of
from cohort.storage.store.withdrawals import Matching, held_ids, remove_visits, with_usual_names


@dataclass(frozen=True)
class Removal:
    """`messages` are about the list of IDs, and `range_messages` about the ranges and report of those who stay."""

    visits: int
    messages: list[str]
    range_messages: list[str] = field(default_factory=list)


def check_list(store: Store, subject_ids: Sequence[str], arriving: Iterable[Identity] = ()) -> list[str]:
    """What the user must know of a list of withdrawals. `arriving` are the visits not stored yet.

    A misspelt ID would leave someone in who asked to go, so a list that seems to have one is refused.
    """
    if not subject_ids:
        return []
    known = held_ids(store, subject_ids).union(*(ids_of(*identity) for identity in arriving))
    matching, messages = Matching.of(subject_ids, known, store.withdrawn()), []
    pairs = {given: f"{given} (not {held})" for given, held in matching.lookalikes.items()}
    if misspelt := [pairs[given] for given in matching.unmatched if given in pairs]:
        raise UsageError(
            f"nothing was withdrawn: the list has {some(misspelt)}. Write each ID as the visits have it,"
            " with any leading zeros, or add the one in brackets if both are meant"
        )
    if pairs:
        messages.append(f"Only the exact IDs are withdrawn: {some(list(pairs.values()))}")
    if matching.unmatched:
        messages.append(
            f"{len(matching.unmatched):,} listed ID(s) match no visit, and are kept out of later runs: "
            + some(matching.unmatched)
        )
    if single := [each for each in subject_ids if identity_of(each).visit is not None]:
        messages.append(f"Each of these names one visit, and the person's other visits stay: {some(single)}")
    return messages


def remove_participants(
    store: Store, subject_ids: Sequence[str], arriving: Iterable[Identity] = ()
) -> Removal:
    """Delete all that the locked store holds of everyone withdrawn so far."""
    messages = check_list(store, subject_ids, arriving)
    if not (subject_ids or store.withdrawn()):
        return Removal(0, messages)
    from cohort.api.stored_ranges import forget, refresh
    from cohort.storage.tables.amend import check_tables, drop_withdrawn

    check_tables(store)
    # Listed first, so that the next run finishes a removal that was interrupted.
    withdrawn = store.withdraw(with_usual_names(subject_ids))
    removed = remove_visits(store, withdrawn)
    forget(store, withdrawn)
    if not (removed or subject_ids):
        return Removal(0, messages)
    drop_withdrawn(store)
    return Removal(removed, messages, refresh(store))


def withdraw_listed(out: PathLike, ids_file: PathLike) -> Removal:
    store, subject_ids = Store.open(out), read_ids(Path(ids_file))
    with store.locked():
        return remove_participants(store, subject_ids)


def withdraw(out: PathLike, ids_file: PathLike) -> int:
    """Remove participants from `out`, and keep them out of later runs. IDs that match nobody give a warning.

    Args:
        out: The output folder of a run.
        ids_file: A file of one ID a line. A visit's name, such as `9000001_2`, stands for that visit alone.

    Returns:
        How many visits were removed.
    """
    removal = withdraw_listed(out, ids_file)
    for message in removal.range_messages + removal.messages:
        warnings.warn(message, stacklevel=2)
    return removal.visits
