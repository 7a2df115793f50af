"""The whole dashboard: it answers the browser's requests, and keeps the page in step with the output folder."""

import tempfile
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from threading import RLock
from typing import Any

from cohort.reports.dashboard.bulls_eye import BullsEyes
from cohort.reports.dashboard.desk import Corrector, Desk
from cohort.reports.dashboard.follower import Follower
from cohort.reports.dashboard.overview import overview, progress_in_words
from cohort.reports.dashboard.screen import current_record, events_of, read_pictures
from cohort.reports.dashboard.widget import DashboardWidget
from cohort.reports.dashboard.worklist import Worklist
from cohort.storage.errors import UsageError
from cohort.storage.store.folder import Store
from cohort.storage.store.live import LiveIndices, LiveReviews, read_progress
from cohort.storage.store.open_visits import held_by_others
from cohort.storage.store.reviews import Seen

# Those of this kernel. Running a cell again can't close its old dashboard, so the new one stops
# the others' threads. One that is still on a page starts its own again at that page's next sign of life.
DASHBOARDS: weakref.WeakSet[Dashboard] = weakref.WeakSet()


class Dashboard:
    """Shows itself as a notebook cell's value. It follows the folder while it is on a page, until `close()`."""

    def __init__(
        self, store: Store, reviewer: str, update_ranges: Callable[[], str], correct: Corrector
    ) -> None:
        self.store, self.update_ranges = store, update_ranges
        self.live, self.reviews = LiveIndices(store), LiveReviews(store)
        self.worklist = Worklist(self.live, self.reviews)
        self.desk = Desk(store, self.worklist, reviewer, correct)
        self.bulls_eyes = BullsEyes()
        self.lock = RLock()  # Between the browser's requests and the follower.
        self.followed: tuple[int, int] | None = None
        self.ranges_are_of: tuple[int, int] | None = None
        self.shown_screen: object = None
        self.run_state: str | None = None
        self.is_closed = False
        self.widget = DashboardWidget()
        self.widget.on_msg(self.receive)
        self.worklist.relist()
        self.send_progress()
        self.send_desk()
        for earlier in list(DASHBOARDS):
            earlier.follower.stop()
        self.follower: Follower = Follower(self.follow)
        DASHBOARDS.add(self)
        self.follower.start()

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.widget._repr_mimebundle_(**options)

    def show(self, name: str) -> None:
        """Put a visit in the player.

        Args:
            name: the name of the visit's files, such as `9000001_2`.
        """
        with self.lock:
            try:
                self.desk.show(name)
            finally:
                self.send_desk()
                self.send_bulls_eye()

    def close(self) -> None:
        """Stop following the folder, and take the dashboard off the page."""
        self.is_closed = True
        self.rest()
        self.widget.close()

    def rest(self) -> None:
        self.follower.stop()
        self.desk.leave()

    def receive(self, _: object, request: dict[str, Any], buffers: list[memoryview]) -> None:
        if request["kind"] == "gone" or self.is_closed:
            self.rest()
            return
        self.follower.start()
        if request["kind"] == "painted":  # Reading ahead any sooner would take a core from the browser.
            self.follower.wake()
            return
        with self.lock:
            if request["kind"] == "alive":
                self.desk.renew_hold()
                return
            self.answer(request, buffers)
            self.send_bulls_eye()  # After the cine, which mustn't wait for it.

    def answer(self, request: dict[str, Any], buffers: list[memoryview]) -> None:
        try:
            message = {"text": self.act(request, buffers) or "", "is_error": False}
        except (UsageError, OSError) as error:
            message = {"text": str(error), "is_error": True}
        except Exception as error:  # On the page, since Jupyter would hide it in its log.
            message = {"text": f"Unexpected {type(error).__name__}: {error}", "is_error": True}
        with self.widget.hold_sync():
            self.widget.message, self.widget.answered = message, request["id"]
            self.send_desk()

    def act(self, request: dict[str, Any], buffers: list[memoryview]) -> str | None:
        desk = self.desk
        match request:
            case {"kind": "open"}:
                desk.renew_hold()
                if not desk.screen:
                    desk.lead_on()
            case {"kind": "show", "name": name, "whole": is_whole}:
                desk.show(name, is_whole=is_whole)
            case {"kind": "find", "view": view, "search": search}:
                desk.find(view, search)
            case {"kind": "next"}:
                return desk.skip()
            case {"kind": "decide", "seen": seen, "action": "accepted" | "rejected" as action}:
                return desk.decide(Seen(**seen), action)
            case {"kind": "undo", "seen": seen}:
                return desk.take_back(Seen(**seen))
            case {"kind": "undo last", "name": name}:
                return desk.undo_last(name)
            case {"kind": "correct", "seen": seen, "change": change}:
                return desk.correct(Seen(**seen), change)
            case {"kind": "mask", "seen": seen, "file_names": file_names}:
                with tempfile.TemporaryDirectory(prefix="cohort-") as folder:
                    paths = [Path(folder, Path(file_name).name) for file_name in file_names]
                    for path, content in zip(paths, buffers, strict=True):
                        path.write_bytes(content)
                    return desk.correct(Seen(**seen), {"mask": paths})
            case {"kind": "measure", "measure": measure}:
                self.bulls_eyes.measure = measure
            case {"kind": "ranges"}:
                self.apply_decisions()
        return None

    @property
    def state(self) -> tuple[int, int]:
        """It moves on whenever a visit or a decision is seen to have changed."""
        return self.live.changes, self.reviews.changes

    def apply_decisions(self) -> None:
        self.widget.ranges = ""
        self.reviews.step()
        state = self.state
        try:
            self.widget.ranges, self.ranges_are_of = self.update_ranges(), state
        except UsageError as error:
            raise UsageError(f"The ranges were not updated at {time.strftime('%H:%M')}: {error}") from None

    def send_desk(self) -> None:
        desk, worklist, widget = self.desk, self.worklist, self.widget
        with widget.hold_sync():
            try:
                widget.staleness = desk.staleness()
                holders = held_by_others(self.store, desk.session)
            except (UsageError, OSError) as error:
                widget.staleness, holders = str(error), {}
            if desk.screen is not self.shown_screen:
                widget.send_screen(desk.screen, desk.read_ahead.film if desk.read_ahead else None)
                self.shown_screen = desk.screen
            if desk.standing_on_screen():
                widget.undo = {"name": desk.name, "is_on_screen": True}
            else:
                widget.undo = (
                    {"name": desk.own_decisions[-1][0], "is_on_screen": False} if desk.own_decisions else None
                )
            widget.worklist = {
                "view": worklist.view,
                "search": worklist.search,
                "rows": [vars(row) for row in worklist.rows(holders)],
                "count": worklist.count,
                "arrivals": worklist.arrivals,
            }
            if self.state != self.ranges_are_of:
                widget.ranges = ""

    def send_bulls_eye(self) -> None:
        record = self.desk.record
        png = self.bulls_eyes.of(record) if record else None
        self.widget.bulls_eye = png and {"png": png, "measure": self.bulls_eyes.measure}

    def send_progress(self) -> None:
        progress = read_progress(self.store)
        if (run_state := progress.state if progress else None) != self.run_state:
            self.run_state = run_state
            if self.widget.message.get("is_error"):  # It may be about a run that is over.
                self.widget.message = {}
        share = progress.done / progress.total if progress and progress.total else None
        self.widget.progress = {"text": progress_in_words(progress, len(self.live.waiting)), "share": share}

    def follow(self) -> bool:
        """One look at the folder. Returns whether there is more to read at once."""
        try:
            self.read_ahead()
            self.live.step()
            self.reviews.step()
            self.send_changes()
        except (OSError, ValueError) as error:  # A shared disk may be back in a moment.
            with self.lock:
                self.widget.progress = {"text": f"Could not read {self.store.root}: {error}", "share": None}
            return False
        return bool(self.live.waiting)

    def send_changes(self) -> None:
        """What takes a pass over all the visits is done outside the lock, so that no request waits for it."""
        state, worklist, followed = self.state, self.worklist, self.followed
        listing = worklist.names
        has_changed = state != followed
        matching = worklist.matching(worklist.view, worklist.search) if has_changed else None
        events = events_of(list(self.reviews.by_name.values())) if has_changed else None
        summary = overview(self.live.visits) if not followed or state[0] != followed[0] else None
        with self.lock, self.widget.hold_sync():
            if summary:
                self.widget.overview = asdict(summary)
            if events is not None:
                self.widget.history = [vars(event) for event in events]
            if matching is not None and listing is worklist.names:
                worklist.recount(matching)
                self.followed = state
            if worklist.arrivals and not worklist.names:
                worklist.relist()  # An empty list has no order to keep.
            self.send_progress()
            self.send_desk()

    def read_ahead(self) -> None:
        """Prepare the next visit while the reviewer looks at this one."""
        desk = self.desk
        with self.lock:
            upcoming = desk.candidates()[:1] if desk.screen else []
        for name in upcoming:
            with suppress(UsageError):  # It is reported if the reviewer gets there.
                record = current_record(self.store, name)
                if not desk.read_ahead or desk.read_ahead.record != record:
                    desk.read_ahead = ahead = read_pictures(self.store, record)
                    with self.lock:
                        if ahead.film and desk.screen:
                            self.widget.send_film(ahead.film, keeping=desk.screen.film)
                    self.bulls_eyes.of(record)
