"""Who has which visit on screen, so that two reviewers aren't led to the same one."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cohort.storage.errors import UsageError
from cohort.storage.files import is_remote, names_in, remove_file
from cohort.storage.store.contents import Contents, write_json
from cohort.storage.store.locks import sole_writer

HELD_FOR_S = 180  # A browser lets a page in a hidden tab renew its hold only once a minute.
PATIENCE_S = 5.0
RETRY_S = 0.02


@dataclass(frozen=True)
class Hold:
    """`until` is in seconds since 1970."""

    name: str
    reviewer: str
    until: float


def holds_folder(store: Contents) -> Path:
    return store.root / ".reviewing"


def hold_path(store: Contents, session: str) -> Path:
    return holds_folder(store) / f"{session}.json"


@contextmanager
def one_reviewer_at_a_time(store: Contents) -> Iterator[None]:
    """For the moment between looking and writing. It isn't the run's lock, so reviewing goes on during a run."""
    folder, deadline = holds_folder(store), time.monotonic() + PATIENCE_S
    if not is_remote(folder):
        folder.mkdir(mode=0o770, exist_ok=True)
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(sole_writer(folder))
                break
            except UsageError:
                if time.monotonic() > deadline:
                    raise UsageError(
                        f"another reviewer is still writing to {store.root}: try again"
                    ) from None
                time.sleep(RETRY_S)
        yield


def hold(store: Contents, session: str, name: str, reviewer: str) -> None:
    """A session, which is one open dashboard, holds one visit at a time."""
    write_json(hold_path(store, session), Hold(name, reviewer, time.time() + HELD_FOR_S))


def release(store: Contents, session: str) -> None:
    remove_file(hold_path(store, session))


def held_by_others(store: Contents, session: str) -> dict[str, str]:
    """The reviewer of each visit that another session has open."""
    held = {}
    for other in set(names_in(holds_folder(store), ".json")) - {session}:
        # A hold that has just gone, or that a power cut left unfinished, holds nothing.
        with suppress(FileNotFoundError, ValueError):
            found = Hold(**json.loads(hold_path(store, other).read_bytes()))
            if found.until > time.time():
                held[found.name] = found.reviewer
    return held


def forget_open_visits(store: Contents) -> None:
    """They name participants. A dashboard that is still open renews its own."""
    for session in names_in(holds_folder(store), ".json"):
        release(store, session)
