"""One reviewer's work: which visit is on screen, which comes next, and what they decide of it."""

import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cohort.reports.dashboard.measurements import changes_in_words
from cohort.reports.dashboard.screen import Pictures, Screen, current_record, read_pictures, screen_of
from cohort.reports.dashboard.worklist import Worklist
from cohort.storage.errors import UsageError
from cohort.storage.store.folder import Store
from cohort.storage.store.open_visits import held_by_others, hold, one_reviewer_at_a_time, release
from cohort.storage.store.records import Record
from cohort.storage.store.reviews import Action, Entry, OutOfDateError, Seen, decide, review_of, still_as_seen
from cohort.storage.store.withdrawals import is_withdrawn

# Corrects a visit with these arguments of `cohort.correct`, and returns messages for the reviewer.
Corrector = Callable[[Record, dict[str, Any]], list[str]]


class Desk:
    """Only the reviewer's own requests change the visit on screen. Those that write return what was done."""

    def __init__(self, store: Store, worklist: Worklist, reviewer: str, corrector: Corrector) -> None:
        self.store, self.worklist, self.reviewer, self.corrector = store, worklist, reviewer, corrector
        self.session = uuid.uuid4().hex
        self.screen: Screen | None = None
        self.record: Record | None = None
        self.was_picked = False  # By the reviewer, who wasn't just led to it.
        self.read_ahead: Pictures | None = None
        self.skipped: set[str] = set()
        self.own_decisions: list[tuple[str, Entry]] = []

    @property
    def name(self) -> str | None:
        return self.screen.seen.name if self.screen else None

    def clear(self) -> None:
        self.screen = self.record = None

    def show(self, name: str, was_picked: bool = True, is_whole: bool = False) -> None:
        self.clear()  # First, so that no fault can leave the earlier visit open to a decision.
        record, ahead = current_record(self.store, name), self.read_ahead
        is_read = ahead and ahead.film and ahead.record == record and not is_whole
        pictures = ahead if ahead and is_read else read_pictures(self.store, record, is_whole)
        self.worklist.reviews.reread(name)
        self.screen = screen_of(self.store, pictures, review_of(self.store, record))
        self.record, self.was_picked = record, was_picked
        self.renew_hold()

    def renew_hold(self) -> None:
        with suppress(OSError):  # Someone who may only read the folder can still look.
            if self.name:
                hold(self.store, self.session, self.name, self.reviewer)
            else:
                release(self.store, self.session)

    def leave(self) -> None:
        """The page is gone: others may be led to its visit."""
        self.read_ahead = None
        with suppress(OSError):
            release(self.store, self.session)

    def candidates(self) -> list[str]:
        """The listed visits that await a decision, in the order in which they would come."""
        held = held_by_others(self.store, self.session)
        rows = self.worklist.following(self.name)
        return [
            row.name for row in rows if row.is_open and row.name not in held and row.name not in self.skipped
        ]

    def take_candidate(self) -> str | None:
        """The first that nobody has opened or decided by this very moment."""

        def first() -> str | None:
            return next((name for name in self.candidates() if not self.worklist.reviews.reread(name)), None)

        try:
            with one_reviewer_at_a_time(self.store):
                if name := first():
                    hold(self.store, self.session, name, self.reviewer)
                return name
        except OSError:  # The folder may only be read.
            return first()

    def next_in_queue(self) -> str | None:
        """At the end of the list it is listed again. The skipped come back once nothing else is left."""
        if name := self.take_candidate():
            return name
        self.worklist.relist(last=self.skipped)
        if name := self.take_candidate():
            return name
        self.skipped.clear()
        return self.take_candidate()

    def lead_to(self, name: str) -> None:
        try:
            self.show(name, was_picked=False)
        except UsageError:
            self.skipped.add(name)  # Else the queue would never get past it.
            raise

    def lead_on(self) -> None:
        """Show the next visit that awaits a decision. Outside the queue, stay where there is none."""
        is_queue = self.worklist.is_queue
        if name := self.next_in_queue() if is_queue else self.take_candidate():
            self.lead_to(name)
        elif self.name and not is_queue:
            self.show(self.name)
        else:
            self.clear()

    def skip(self) -> str:
        if self.worklist.is_queue:
            self.skipped.update(filter(None, [self.name]))
            if name := self.next_in_queue():
                self.lead_to(name)
                return ""
        elif rows := self.worklist.following(self.name):
            self.show(rows[0].name)
            return ""
        return "There was no other visit to go to"

    def find(self, view: str, search: str) -> None:
        """What is on screen afterwards is the first that was found, or nothing."""
        self.clear()
        self.skipped.clear()
        self.worklist.view, self.worklist.search = view, search.strip()
        self.worklist.relist()
        if self.worklist.is_queue:
            self.lead_on()
        elif self.worklist.names:
            self.show(self.worklist.names[0])

    def on_screen(self, seen: Seen) -> Screen:
        if self.screen is None or self.screen.seen != seen:
            raise UsageError(f"Nothing was done: {seen.name} was no longer on screen")
        return self.screen

    def refusal(self, error: OutOfDateError) -> UsageError:
        """Show the visit as it is now, so that the reviewer can think again."""
        if self.name:
            with suppress(UsageError):
                self.show(self.name)
        return UsageError(f"Nothing was done: {error}")

    def write(self, seen: Seen, action: Action) -> Entry:
        try:
            return decide(self.store, seen, action, self.reviewer).history[-1]
        except OutOfDateError as error:
            raise self.refusal(error) from None
        finally:
            self.worklist.reviews.reread(seen.name)

    def decide(self, seen: Seen, action: Action) -> str:
        if not self.on_screen(seen).can_decide:
            raise UsageError(f"Nothing was done: there are no contours of {seen.name} to look at")
        self.own_decisions.append((seen.name, self.write(seen, action)))
        done = f"{seen.name}: {action}"
        try:
            self.lead_on()
        except UsageError as error:
            self.clear()
            return f"{done}. The next visit could not be shown: {error}"
        return done

    def standing_on_screen(self) -> Entry | None:
        """The decision on a visit that the reviewer looked up. Undo takes that back, and not their last."""
        reviews = self.worklist.reviews.of([self.name]) if self.name and self.was_picked else []
        return reviews[0].standing if reviews else None

    def take_back(self, seen: Seen) -> str:
        self.on_screen(seen)
        standing = self.standing_on_screen()
        self.write(seen, "undone")
        self.own_decisions = [each for each in self.own_decisions if each != (seen.name, standing)]
        self.show(seen.name, was_picked=False)
        return f"{seen.name}: decision undone"

    def undo_last(self, name: str) -> str:
        """It names the visit, or Undo straight after a decision that was refused would hit the one before."""
        if not self.own_decisions or self.own_decisions[-1][0] != name:
            raise UsageError(f"Nothing was done: there was no decision of yours on {name} to undo")
        _, entry = self.own_decisions[-1]
        try:
            record = current_record(self.store, name)
        except UsageError:
            self.own_decisions.pop()
            raise
        review = review_of(self.store, record)
        if review.standing != entry:
            self.own_decisions.pop()
            self.show(name, was_picked=False)
            raise UsageError(f"Nothing was done: your decision on {name} had been replaced or undone since")
        self.write(Seen.of(record, review), "undone")
        self.own_decisions.pop()
        self.show(name, was_picked=False)
        return f"{name}: decision undone"

    def correct(self, seen: Seen, change: dict[str, Any]) -> str:
        self.on_screen(seen)
        try:
            record, _ = still_as_seen(self.store, seen)
        except OutOfDateError as error:
            raise self.refusal(error) from None
        messages = self.corrector(record, change)
        self.show(seen.name, self.was_picked)
        changes = changes_in_words(record, current_record(self.store, seen.name))
        return ". ".join([f"{seen.name}: measured again", changes, *messages])

    def staleness(self) -> str:
        """What has happened to the visit on screen since it was shown. One that was withdrawn goes at once."""
        if self.screen and self.record:
            if is_withdrawn(*self.record.identity, self.store.withdrawn()):
                self.clear()
                return ""
            try:
                still_as_seen(self.store, self.screen.seen)
            except OutOfDateError as error:
                return str(error)
        return ""
