/*
 * librankup: what a C or C++ program needs from the job that rankup started. See rankup(3).
 *
 * A call that fails returns -1 or NULL, and fills the error that it is given, if that is not NULL.
 * The library never prints and never exits.
 */
#ifndef RANKUP_H
#define RANKUP_H

#ifdef __cplusplus
extern "C" {
#endif

/* sizeof(ncclUniqueId) */
#define RANKUP_NCCL_ID_BYTES 128

/* A deadline passed, or a peer was lost. */
#define RANKUP_STATUS_DEADLINE 124
/* Any other failure. */
#define RANKUP_STATUS_FAILED 125

/* ncclComm_t is a pointer to this. */
struct ncclComm;

struct rankup_error {
    int status; /* RANKUP_STATUS_*; it serves as an exit status */
    char message[4096];
};

/* Only the library makes one of these: a later release may add members at the end. */
struct rankup_job {
    int rank;
    int world_size;
    int local_rank;
    int local_world_size;
    int node_rank;
    int nodes;
    int device_count;   /* the GPUs that rankup planned for this rank */
    const int *devices; /* their indexes, for cudaSetDevice */
};

/* The release of the library that is loaded, such as "0.1.0". */
const char *rankup_version(void);

/* This process's place in the job. It stays valid until the process ends. */
const struct rankup_job *rankup_get_job(struct rankup_error *error);

/*
 * Makes the rank's first GPU the calling thread's device, and gives a new communicator of all
 * ranks, which the caller destroys. All ranks must call it and rankup_nccl_id in the same order.
 * timeout_seconds bounds each wait: for rank 0, for the others, and for NCCL. 0 means 600.
 */
int rankup_nccl_comm(struct ncclComm **comm, unsigned timeout_seconds, struct rankup_error *error);

/* Gives all ranks one unused ncclUniqueId, for a program that calls ncclCommInitRank itself. */
int rankup_nccl_id(void *id, unsigned timeout_seconds, struct rankup_error *error);

/* Tells rankup --hang-timeout that this rank makes progress. Does nothing in an unwatched job. */
int rankup_heartbeat(struct rankup_error *error);

#ifdef __cplusplus
}
#endif

#endif
