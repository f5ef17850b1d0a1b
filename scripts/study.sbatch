#!/usr/bin/env bash
# One shard of a study for each task of a Slurm job array. `cln` must be on PATH.
#
#   sbatch --array=0-9 scripts/study.sbatch study.toml shards 10
#   cln merge shards/shard-*.h5 --out runs.h5
#
# Submit it again, whole or as --array=3,7, to resume. The number of shards is an argument, not the size of the array,
# so that such a rerun deals out the trials in the same way.
#
#SBATCH --job-name=cln-study
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=1
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

if [ $# -ne 3 ] || [ -z "${SLURM_ARRAY_TASK_ID:-}" ]; then
    echo "usage: sbatch --array=0-<N-1> study.sbatch STUDY_FILE OUTPUT_FOLDER N" >&2
    exit 2
fi

mkdir -p "$2"
exec cln study "$1" --out "$2/shard-$SLURM_ARRAY_TASK_ID.h5" --shard "$SLURM_ARRAY_TASK_ID/$3" \
    --jobs "${SLURM_CPUS_PER_TASK:-1}"
