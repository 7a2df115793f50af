"""Keeping a number of Slurm jobs going.

Dask's own adapting never replaces a job of several workers (dask/distributed issue 9102), and can't tell a
job that waits in the queue from one that died as it started. So Slurm itself is asked.
"""

import subprocess
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from cohort.execution.cluster import GOES_ON, tell
from cohort.storage.errors import UsageError

MOST_FAILURES = 3
LOG_LINES = 5
ENDED_STATES = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "COMPLETING",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}
# Slurm accepts a job that asks for more than is ever allowed, and leaves it waiting for one of these reasons.
HOPELESS_REASONS = ("PartitionTimeLimit", "PartitionNodeLimit", "PartitionConfig", "PerJob")


class SlurmError(OSError):
    """A command of Slurm's failed. The message is its own."""


def call(*command: str, script: str = "") -> str:
    # In a session of its own, so that Ctrl-C can't cut off an sbatch whose job we would never hear of.
    done = subprocess.run(command, input=script, capture_output=True, text=True, start_new_session=True)
    if done.returncode:
        raise SlurmError(done.stderr.strip() or f"{command[0]} exited with {done.returncode}")
    return done.stdout


@dataclass(frozen=True)
class JobState:
    state: str
    reason: str = "None"

    @property
    def is_hopeless(self) -> bool:
        return self.state == "PENDING" and any(reason in self.reason for reason in HOPELESS_REASONS)

    def __str__(self) -> str:
        return self.state.lower() + ("" if self.reason == "None" else f" ({self.reason})")


def queue() -> dict[str, JobState]:
    """This user's jobs by ID, with those that ended in the last few minutes."""
    listing = call("squeue", "--noheader", "--all", "--states=all", "--me", "--format=%i|%T|%r")
    rows = (line.split("|", 2) for line in listing.splitlines() if "|" in line)
    return {job_id: JobState(state, reason) for job_id, state, reason in rows}


@dataclass
class SlurmJobs:
    """`wanted` copies of `script`, each of which writes `<job ID>.log` in `log_folder`.

    failures: jobs that Slurm refused, or that ended without a worker, since one last brought workers.
    """

    script: str
    wanted: int
    log_folder: Path
    states: dict[str, JobState] = field(default_factory=dict)
    brought_workers: set[str] = field(default_factory=set)
    failures: int = 0
    last_failure: str = ""

    def start(self) -> None:
        self.fill()
        if not self.states:
            raise UsageError(self.last_failure)

    def fill(self) -> None:
        """A refusal is tried again at the next look: it may be a limit on jobs, or a busy controller."""
        try:
            while len(self.states) < self.wanted:
                job_id, _, _cluster = call("sbatch", "--parsable", script=self.script).strip().partition(";")
                self.states[job_id.splitlines()[-1]] = JobState("PENDING")
        except SlurmError as error:
            refusal = f"Slurm refused a job: {error}"
            if self.states and refusal != self.last_failure:
                tell(f"going on with {len(self.states)} of {self.wanted} jobs. {refusal}")
            if not self.states:
                self.failures += 1
            self.last_failure = refusal

    def note_workers(self, job_ids: set[str]) -> None:
        if job_ids - self.brought_workers:
            self.failures = 0
        self.brought_workers |= job_ids

    def look(self) -> None:
        """Replace the jobs that have ended. Raises once no worker can be expected."""
        try:
            listed = queue()
        except SlurmError as error:
            tell(f"can't ask Slurm about the jobs just now: {error}")
            return
        for job_id in list(self.states):
            self.states[job_id] = listed.get(job_id, JobState("COMPLETED"))
            if self.states[job_id].state in ENDED_STATES:
                self.note_end(job_id, self.states.pop(job_id))
        if self.states and all(state.is_hopeless for state in self.states.values()):
            raise UsageError(f"the Slurm jobs ask for more than their queue allows: {self}")
        if self.failures < MOST_FAILURES:
            self.fill()
        elif not self.states:
            raise SlurmError(f"Slurm jobs keep failing; {GOES_ON}. {self.last_failure}")

    def note_end(self, job_id: str, state: JobState) -> None:
        if job_id in self.brought_workers:
            tell(f"Slurm job {job_id} has ended: {state}")
            self.failures = 0  # What worked once is worth trying again.
            return
        log = self.log_folder / f"{job_id}.log"
        if log.exists():
            ending = "\n".join([f"{log} ends:", *log.read_text(errors="replace").splitlines()[-LOG_LINES:]])
        else:
            ending = f"It left no log: either it never ran, or its node can't see {self.log_folder}"
        self.failures += 1
        self.last_failure = f"Job {job_id} ended before it brought a worker: {state}. {ending}"
        tell(f"Slurm job {job_id} ended before it brought a worker: {state}")

    def cancel(self) -> None:
        try:
            if self.states:
                call("scancel", "--quiet", *self.states)
        except SlurmError as error:
            tell(f"couldn't cancel the Slurm jobs {', '.join(self.states)}: {error}")

    def __str__(self) -> str:
        counts = Counter(map(str, self.states.values()))
        return ", ".join(f"{count} {state}" for state, count in counts.items()) or "none"
