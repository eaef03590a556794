#!/bin/bash
# One task for each GPU. Submit it from this folder; arguments go to train.py.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4

# Slurm 22.05 and 23.02 do not hand --cpus-per-task on to srun.
srun --mpi=pmix -K --cpus-per-task="$SLURM_CPUS_PER_TASK" rankup python train.py "$@"
