"""What is done about each answer of Slurm's. A stand-in gives the answers, so this needs no Slurm."""

import pytest

from cohort.execution import slurm_jobs
from cohort.execution.slurm_jobs import SlurmError, SlurmJobs
from cohort.storage.errors import UsageError


class StandIn:
    def __init__(self):
        self.rows, self.failing, self.submitted, self.cancelled = {}, set(), 0, []

    def __call__(self, command, *arguments, script=""):
        if command in self.failing:
            raise SlurmError(f"{command}: error: Socket timed out")
        if command == "sbatch":
            self.submitted += 1
            self.rows[str(self.submitted)] = "PENDING|Priority"
            return f"{self.submitted};cluster\n"
        if command == "scancel":
            self.cancelled += arguments[1:]
        return "".join(f"{job_id}|{row}\n" for job_id, row in self.rows.items())


@pytest.fixture
def slurm(monkeypatch):
    monkeypatch.setattr(slurm_jobs, "call", stand_in := StandIn())
    return stand_in


@pytest.fixture
def jobs(slurm, tmp_path):
    (jobs := SlurmJobs("script", 2, tmp_path)).start()
    return jobs


def test_queued_jobs_are_waited_for_and_only_ours_are_cancelled(slurm, jobs):
    slurm.rows["900"] = "RUNNING|None"
    for _ in range(10):
        jobs.look()
    jobs.cancel()
    assert (slurm.submitted, str(jobs), slurm.cancelled) == (2, "2 pending (Priority)", ["1", "2"])


def test_jobs_that_worked_are_replaced_any_number_of_times(slurm, jobs):
    for _ in range(10):
        timed_out, forgotten = jobs.states
        jobs.note_workers({timed_out, forgotten})
        slurm.rows = {timed_out: "TIMEOUT|TimeLimit"}
        jobs.look()
    assert list(jobs.states) == ["21", "22"]


def test_jobs_that_never_bring_a_worker_end_the_run_with_their_log(slurm, jobs, tmp_path):
    (tmp_path / "4.log").write_text("No module named cohort\n")
    with pytest.raises(SlurmError, match=r"(?s)keep failing.*No module named cohort"):
        for _ in range(10):
            slurm.rows = dict.fromkeys(jobs.states, "FAILED|NonZeroExitCode")
            jobs.look()
    assert slurm.submitted == 4


def test_a_bad_node_does_not_cost_the_run_its_jobs_for_good(slurm, jobs):
    jobs.note_workers({"1"})
    for _ in range(3):
        slurm.rows = {"1": "RUNNING|None", str(slurm.submitted): "NODE_FAIL|NodeDown"}
        jobs.look()
    assert list(jobs.states) == ["1"]
    slurm.rows = {"1": "TIMEOUT|TimeLimit"}
    jobs.look()
    assert len(jobs.states) == 2


@pytest.mark.parametrize("command", ["squeue", "sbatch"])
def test_a_busy_controller_is_asked_again(command, slurm, jobs):
    jobs.note_workers({"1", "2"})
    slurm.rows, slurm.failing = {"1": "RUNNING|None"}, {command}
    for _ in range(10):
        jobs.look()
    slurm.failing = set()
    jobs.look()
    assert list(jobs.states) == ["1", "3"]


@pytest.mark.parametrize("reason", ["PartitionTimeLimit", "QOSMaxWallDurationPerJobLimit"])
def test_jobs_that_could_never_start_end_the_run(reason, slurm, jobs):
    slurm.rows = dict.fromkeys(jobs.states, f"PENDING|{reason}")
    with pytest.raises(UsageError, match=reason):
        jobs.look()
