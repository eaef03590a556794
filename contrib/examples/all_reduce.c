/*
 * A whole NCCL program on librankup: it sums a number over all ranks.
 *
 *   cc all_reduce.c $(pkg-config --cflags --libs rankup) -lnccl -lcudart -o all_reduce
 *   srun --mpi=pmix -K rankup ./all_reduce
 */
#include <cuda_runtime_api.h>
#include <nccl.h>
#include <rankup.h>
#include <stdio.h>
#include <unistd.h>

static int sum_over_ranks(unsigned *number, ncclComm_t comm)
{
    void *memory = NULL;

    if (cudaMalloc(&memory, sizeof(*number)) != cudaSuccess)
        return -1;
    int failed = cudaMemcpy(memory, number, sizeof(*number), cudaMemcpyHostToDevice) ||
                 ncclAllReduce(memory, memory, 1, ncclUint32, ncclSum, comm, NULL) ||
                 cudaMemcpy(number, memory, sizeof(*number), cudaMemcpyDeviceToHost);
    return cudaFree(memory) != cudaSuccess || failed ? -1 : 0;
}

int main(void)
{
    struct rankup_error error;
    ncclComm_t comm;
    const struct rankup_job *job = rankup_get_job(&error);

    if (!job || rankup_nccl_comm(&comm, 0, &error) < 0) {
        (void)fprintf(stderr, "all_reduce: %s\n", error.message);
        /* After a time-out a thread may be stuck in NCCL, and exit handlers would wait for it. */
        _exit(error.status);
    }
    unsigned number = (unsigned)job->rank + 1;
    if (sum_over_ranks(&number, comm) < 0) {
        (void)fprintf(stderr, "all_reduce: rank %d cannot sum: %s\n", job->rank,
                      ncclGetLastError(comm));
        return 1;
    }
    printf("rank %d of %d has the sum %u\n", job->rank, job->world_size, number);
    return ncclCommDestroy(comm) != ncclSuccess;
}
