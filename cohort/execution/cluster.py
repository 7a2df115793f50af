"""What a run needs of a cluster, wherever its workers are."""

import sys
import time
from dataclasses import dataclass, field
from typing import Any

from distributed import Client
from tqdm import tqdm

from cohort.execution.fork_server import WORKER_VARIABLES

WORKER_BYTES = 1.5e9
CPU, GPU = {"CPU": 1}, {"GPU": 1}
PRIVATE_CONFIG = {
    "distributed.nanny.pre-spawn-environ": WORKER_VARIABLES,
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.scheduler.allowed-failures": 1,
    # By default a nanny is dismissed if its worker takes 15 s to come back, as it may on a busy machine.
    "distributed.deploy.lost-worker-timeout": "1h",
    # These feed only Dask's dashboard, and at their usual rates they take a twentieth of two cores.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.scheduler.active-memory-manager.start": False,
}
NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
QUIET_S = 5.0  # A worker that is only restarting is back sooner than this.
GOES_ON = "what was measured is kept, and the same command goes on from here"


def tell(message: str) -> None:
    """On standard error, above the progress bar."""
    tqdm.write(f"cohort: {message}", file=sys.stderr)


def workers_of(client: Client) -> dict[str, dict[str, Any]]:
    """What the scheduler knows of each, by address.

    Not `Client.scheduler_info`: the client's own refresh, which lists no workers, can overwrite that answer.
    """
    gone = ConnectionError(f"the Dask scheduler has gone; {GOES_ON}")
    if client.status != "running" or not client.scheduler:
        raise gone
    try:
        return dict(client.sync(client.scheduler.identity, n_workers=-1)["workers"])
    except OSError as error:
        raise gone from error


def workers_with(client: Client, resource: dict[str, int]) -> list[str]:
    workers = workers_of(client)
    return [address for address, about in workers.items() if resource.keys() <= about["resources"].keys()]


@dataclass
class Cluster:
    """A client, and a watch on its workers.

    worker_wait_s: how long the run may be without a worker before it ends.
    visit_label: the resource that marks the workers that take visits. Without one, any worker may.
    """

    client: Client
    worker_wait_s: float
    visit_label: dict[str, int] = field(default_factory=dict)
    _last_worker_seen: float = field(default_factory=time.monotonic, init=False)
    _last_told: str = field(default="", init=False)

    def why_no_workers(self) -> str:
        return f"the scheduler at {self.client.scheduler.address} has none"  # type: ignore[union-attr]

    def has_workers(self) -> bool:
        """Call this every few seconds. It says when the run is waiting, and raises once that is in vain."""
        if workers_with(self.client, self.visit_label):
            if self._last_told:
                tell("workers have arrived")
            self._last_worker_seen, self._last_told = time.monotonic(), ""
            return True
        waited_s, why = time.monotonic() - self._last_worker_seen, self.why_no_workers()
        if waited_s > self.worker_wait_s:
            raise TimeoutError(f"no workers for {self.worker_wait_s:g} s: {why}; {GOES_ON}")
        if waited_s > QUIET_S and why != self._last_told:
            limit = "" if self.worker_wait_s == float("inf") else f" up to {self.worker_wait_s:g} s"
            tell(f"waiting{limit} for workers: {why}")
            self._last_told = why
        return False
