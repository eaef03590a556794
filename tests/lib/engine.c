/*
 * An engine that takes its steps from its arguments, and prints a line for each. It runs on the
 * doubles and on GPUs alike.
 *
 *   job         its place in the job
 *   id          a hash of the next id, and whether it is the keeper's
 *   comm        the sum of 1 to N, through rankup_nccl_comm
 *   own-comm    the same, through rankup_nccl_id and ncclCommInitRank
 *   beat        a heartbeat
 *   NUMBER      the time-out of the later steps
 *
 * With NO_RUNTIME it calls no CUDA runtime, and sums host memory: that is for the doubles only.
 */
#include <nccl.h>
#include <rankup.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct rankup_job *job;
static struct rankup_error error = {RANKUP_STATUS_FAILED, "a call into CUDA or NCCL failed"};
static unsigned timeout = 60;

static int show_job(void)
{
    printf("rank %d/%d local %d/%d node %d/%d devices", job->rank, job->world_size, job->local_rank,
           job->local_world_size, job->node_rank, job->nodes);
    for (int i = 0; i < job->device_count; i++)
        printf(" %d", job->devices[i]);
    printf("\n");
    return 0;
}

static int next_id(ncclUniqueId *id)
{
    const char *keepers = getenv("RANKUP_NCCL_ID");
    char hex[2 * sizeof(*id) + 1];
    unsigned long hash = 0;

    if (rankup_nccl_id(id, timeout, &error) < 0)
        return -1;
    for (size_t i = 0; i < sizeof(*id); i++) {
        (void)snprintf(hex + 2 * i, 3, "%02x", (unsigned char)id->internal[i]);
        hash = hash * 131 + (unsigned char)id->internal[i];
    }
    printf("id %lx %s\n", hash, keepers && strcmp(keepers, hex) == 0 ? "keeper" : "fresh");
    return 0;
}

static int show_sum(ncclComm_t comm)
{
    unsigned number = (unsigned)job->rank + 1;
#ifdef NO_RUNTIME
    int failed = ncclAllReduce(&number, &number, 1, ncclUint32, ncclSum, comm, NULL);
#else
    void *memory = NULL;
    int failed = cudaMalloc(&memory, sizeof(number)) ||
                 cudaMemcpy(memory, &number, sizeof(number), cudaMemcpyHostToDevice) ||
                 ncclAllReduce(memory, memory, 1, ncclUint32, ncclSum, comm, NULL) ||
                 cudaMemcpy(&number, memory, sizeof(number), cudaMemcpyDeviceToHost);
#endif

    if (failed || ncclCommDestroy(comm))
        return -1;
    printf("sum %u\n", number);
    return 0;
}

static int take_step(const char *step)
{
    ncclUniqueId id;
    ncclComm_t comm;

    if (strcmp(step, "job") == 0)
        return show_job();
    if (strcmp(step, "id") == 0)
        return next_id(&id);
    if (strcmp(step, "comm") == 0)
        return rankup_nccl_comm(&comm, timeout, &error) < 0 ? -1 : show_sum(comm);
    if (strcmp(step, "beat") == 0)
        return rankup_heartbeat(&error);
#ifndef NO_RUNTIME
    if (strcmp(step, "own-comm") == 0)
        return next_id(&id) || cudaSetDevice(job->device_count ? job->devices[0] : 0) ||
                       ncclCommInitRank(&comm, job->world_size, id, job->rank)
                   ? -1
                   : show_sum(comm);
#endif
    timeout = (unsigned)strtoul(step, NULL, 10);
    return timeout ? 0 : -1;
}

int main(int argc, char **argv)
{
    int result = (job = rankup_get_job(&error)) ? 0 : -1;

    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 1; result == 0 && i < argc; i++)
        result = take_step(argv[i]);
    if (result == 0)
        return 0;
    /* In one write, and on one line. */
    for (char *end; (end = strchr(error.message, '\n'));)
        *end = '|';
    printf("error %d: %s\n", error.status, error.message);
    _exit(error.status);
}
