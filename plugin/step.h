/* What srun tells the nodes about a step. Slurm would deliver both --rankup and --no-rankup, but
 * not which came last, so srun decides. The names start with SLURM to get past --export=NONE. */
#ifndef RANKUP_PLUGIN_STEP_H
#define RANKUP_PLUGIN_STEP_H

#define STEP_OPTIONS "SLURM_RANKUP_STEP_OPTIONS"       /* set, if only to "", when the step asked */
#define STEP_BINDABLE "SLURM_RANKUP_STEP_BINDABLE"     /* default=bind may apply */
#define STEP_OWN_MASKS "SLURM_RANKUP_STEP_OWN_MASKS"   /* the user gave --cpu-bind */
#define STEP_MULTI_PROG "SLURM_RANKUP_STEP_MULTI_PROG" /* each task has a command of its own */
#define STEP_ADDED_MPI "SLURM_RANKUP_STEP_ADDED_MPI"   /* SLURM_MPI_TYPE is the plugin's */
#define STEP_ADDED_KILL "SLURM_RANKUP_STEP_ADDED_KILL" /* SLURM_KILL_BAD_EXIT is the plugin's */

/* Slurm 23.11 brought spank_prepend_task_argv. */
#define CAN_PREPEND (SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0))

#endif
