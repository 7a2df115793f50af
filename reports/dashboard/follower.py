"""The thread that keeps a dashboard in step with the output folder."""

import threading
import time
from collections.abc import Callable

INTERVAL_S = 2.0
LONGEST_PAUSE_S = 10.0
MOST_BUSY = 0.2  # The share of a core that watching may take from a run on the same machine.


class Follower:
    """Calls `step` now and then, and again at once while that returns True. It can be stopped and restarted."""

    def __init__(self, step: Callable[[], bool]) -> None:
        self.step = step
        self.thread: threading.Thread | None = None
        self.stopping, self.woken = threading.Event(), threading.Event()
        self.switching = threading.Lock()

    def start(self) -> None:
        with self.switching:
            if self.thread is None or not self.thread.is_alive():
                self.stopping.clear()
                self.thread = threading.Thread(target=self.follow, name="cohort dashboard", daemon=True)
                self.thread.start()

    def wake(self) -> None:
        self.woken.set()

    def stop(self) -> None:
        with self.switching:
            self.stopping.set()
            self.wake()
            if self.thread:
                self.thread.join()

    def follow(self) -> None:
        while True:
            self.woken.clear()
            if self.stopping.is_set():
                return
            started_s = time.thread_time()
            if not self.step():
                busy_s = time.thread_time() - started_s
                self.woken.wait(min(max(INTERVAL_S, busy_s / MOST_BUSY), LONGEST_PAUSE_S))
