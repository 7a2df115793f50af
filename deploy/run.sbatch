#!/usr/bin/env bash
# One node, all of its allocated cores and GPUs:
#   sbatch deploy/run.sbatch INPUT -o OUT
# At the time limit, submit it again: it goes on from where it was.
#SBATCH --job-name=cohort
#SBATCH --cpus-per-task=32
#SBATCH --mem-per-cpu=1600M
#SBATCH --time=02:00:00
#SBATCH --signal=B:TERM@60
set -euo pipefail
exec cohort run --workers "$SLURM_CPUS_PER_TASK" "$@"
