/* The limits of a job, and the names by which its processes recognise each other. */
#ifndef RANKUP_PROTO_JOB_H
#define RANKUP_PROTO_JOB_H

/* For a node that start-up has waited for in vain. */
#define LATE_ADVICE                                                                                \
    "look for errors from there above, or raise --start-timeout if the tasks are only slow"

enum { JOB_NAME_MAX = 256, HOST_MAX = 256, LOCAL_RANKS_MAX = 1024, AGENT_TOKEN_SIZE = 17 };

struct run_ids {
    const char *job, *step;
    const char *run_id;                 /* or NULL */
    const char *array_job, *array_task; /* NULL or "" outside a job array */
};

/* The batch, extern and interactive steps have ids from here up. */
#define FIRST_SPECIAL_STEP 0xfffffff0L

/* Slurm names a step this, then JOB.STEP. */
#define SLURM_NAMESPACE "slurm.pmix."
/* `rankup -n` names its job this, then its size, a dot and a random token. */
#define SERVER_JOB_PREFIX "rankup."

/*
 * Set by `rankup -n` for its children, which see the same -n. The engine does not get it. It is 1
 * for a PMIx server's, and for an agent's TOKEN RANK SIZE LOCAL-RANK LOCAL-SIZE HOST.
 */
#define HOSTED_VARIABLE "RANKUP_INTERNAL_HOSTED"

/* The files in a watched rank's runtime folder. */
#define RUNTIME_DIR_HEARTBEAT "/heartbeat"
#define RUNTIME_DIR_ERROR "/error.json"
#define RUNTIME_DIR_STACK "/stack"
#define RUNTIME_DIR_PROBE "/probe"

#endif
