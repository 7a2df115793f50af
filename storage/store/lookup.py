"""Finding the stored visits that a user's ID stands for, without reading every record."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from cohort.storage.errors import UsageError
from cohort.storage.identity import identity_of, visit_name
from cohort.storage.store.contents import Contents
from cohort.storage.store.records import Record


def composed(text: str) -> str:
    """macOS spells the accents in a folder's name otherwise than a keyboard does."""
    return unicodedata.normalize("NFC", text)


def possible_ids(name: str) -> set[str]:
    """What a visit with these files may be asked for by. Only its record tells whether `a_2` is a visit of `a`."""
    stem, _, number = name.rpartition("_")
    return ids_of(name, None) | ({composed(stem)} if number.isdigit() else set())


def ids_of(subject_id: str, visit: int | None) -> set[str]:
    """What this visit may be asked for by."""
    name = visit_name(subject_id, visit)
    identity = identity_of(name)  # A folder of format 1 may not be upgraded yet.
    return set(map(composed, (subject_id, name, identity.subject_id, visit_name(*identity))))


class Lookup:
    def __init__(self, store: Contents) -> None:
        self.store = store
        self.names: dict[str, list[str]] = defaultdict(list)
        for name in store.names():
            for possible in possible_ids(name):
                self.names[possible].append(name)

    def visits_of(self, given: str) -> list[Record]:
        """All visits of a participant, or the one that a name such as `9000001_2` stands for."""
        wanted = composed(given if composed(given) in self.names else visit_name(*identity_of(given)))
        records = filter(None, map(self.store.read_record, self.names.get(wanted, ())))
        found = [record for record in records if wanted in ids_of(*record.identity)]
        if not found:
            raise UsageError(f"{self.store.root} holds no visit of {given}")
        return found


def visits_of(store: Contents, *given: str) -> list[Record]:
    """The visits that these IDs or names stand for. One that matches nobody is an error."""
    lookup = Lookup(store)
    return unique(record for each in given for record in lookup.visits_of(each))


def unique(records: Iterable[Record]) -> list[Record]:
    return list({record.name: record for record in records}.values())


def one_visit(store: Contents, subject_id: str, visit: int | None) -> Record:
    """The visit's number may be left out where the participant has only one."""
    name = visit_name(str(subject_id), visit)
    if not {"/", "\\"} & set(name) and (record := store.read_record(name)):
        return record
    found = visits_of(store, name)
    if len(found) > 1:
        names = " and ".join(record.name for record in found)
        raise UsageError(f"{subject_id} has more than one visit ({names}): say which with --visit")
    return found[0]
