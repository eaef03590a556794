#!/bin/bash
# For a site with the SPANK plugin: a job that restarts from its checkpoint when a rank fails or
# all hang. Submit it from this folder; arguments go to train.py.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --rankup="--restarts 2 --hang-timeout 5m --report report-%{job}.json"

srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    python train.py --checkpoint "checkpoint-$SLURM_JOB_ID.pt" "$@"
