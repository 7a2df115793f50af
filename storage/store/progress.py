"""A small file that lets anyone who can read OUT watch a run."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from cohort.storage.files import replacing
from cohort.storage.store.folder import Store
from cohort.storage.store.locks import repeating

INTERVAL_S = 2.0


@contextmanager
def reporting(store: Store, total: int, count_workers: Callable[[], int]) -> Iterator[Counter[str]]:
    """Yield counts by status for the caller to raise. The file beats on while no visit ends."""
    counts, started = Counter(ok=0, flagged=0, failed=0), time.time()

    def write() -> None:
        times = {"started": started, "updated": time.time(), "finished": counts.total() == total}
        with suppress(OSError), replacing(store.root / "progress.json") as draft:
            state = {"total": total, "done": counts.total(), "counts": counts, "workers": count_workers()}
            draft.write_text(json.dumps(times | state))

    write()
    try:
        with repeating(write, INTERVAL_S):
            yield counts
    finally:
        write()
