/*
 * A test double of libnccl, whose ranks meet in files; see double.h. An id is the text
 * "PROGRAM.RANK.PID.NUMBER" of its maker. It sums integers; floats only take their time.
 * With OLD_RELEASE it lacks scalable init and splitting.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "double.h"

static const double bus_gb_per_second = 100;

struct ncclComm {
    char name[200];
    int rank;
    int size;
    int device;
    int operations;
    double slowdown;
};

struct member {
    int node;
    int color;
    int key;
    int slow;
    int slow_link;
    unsigned ids; /* a hash */
};

static const char *last_error = "";

static void *need(void *memory)
{
    if (!memory)
        double_misused("out of memory");
    return memory;
}

static void path_of(char *path, const struct ncclComm *comm, int rank, const char *suffix)
{
    (void)snprintf(path, PATH_MAX, "%s/%s.%d.%d%s", double_getenv("DOUBLE_FOLDER", "."), comm->name,
                   comm->operations, rank, suffix);
}

/* Gives every rank's bytes, in the order of the ranks. Like NCCL, it waits for ever. */
static void *all_gather(struct ncclComm *comm, const void *own, size_t size)
{
    char *all = need(malloc(size * (size_t)comm->size));
    char draft[PATH_MAX], path[PATH_MAX];

    path_of(draft, comm, comm->rank, ".draft");
    path_of(path, comm, comm->rank, "");
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EEXIST)
        double_misused("an id is used twice");
    if (fd < 0 || write(fd, own, size) != (ssize_t)size || close(fd) < 0 || link(draft, path) < 0)
        double_misused("DOUBLE_FOLDER cannot be written");
    for (int rank = 0; rank < comm->size; rank++) {
        path_of(path, comm, rank, "");
        while ((fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
            (void)usleep(250U * (unsigned)comm->size);
        if (read(fd, all + size * (size_t)rank, size) != (ssize_t)size || close(fd) < 0)
            double_misused("the ranks make different calls");
    }
    comm->operations++;
    return all;
}

static struct member own_member(void)
{
    /* The whole job's communicator comes first, and then that of a part. */
    static int joined;
    bool at_first = joined++ < 2 && double_has_fault("ncclAllReduce", "slow-at-first");

    return (struct member){.node = (int)strtol(double_getenv("GROUP_RANK", "0"), NULL, 10),
                           .slow = at_first || double_has_fault("ncclAllReduce", "slow"),
                           .slow_link = double_has_fault("ncclAllReduce", "slow-link")};
}

static ncclComm_t join(const char *name, int size, int rank, unsigned ids)
{
    struct ncclComm *comm = need(malloc(sizeof(*comm)));
    struct member own = own_member();
    bool slow = false, slow_link = false, spans_nodes = false;

    if (double_device() < 0)
        double_misused("this thread has not selected a device");
    *comm = (struct ncclComm){.rank = rank, .size = size, .device = double_device()};
    (void)snprintf(comm->name, sizeof(comm->name), "%s", name);
    own.ids = ids;
    struct member *members = all_gather(comm, &own, sizeof(own));
    for (int i = 0; i < size; i++) {
        if (members[i].ids != ids)
            double_misused("the ranks pass different ids");
        slow |= members[i].slow;
        slow_link |= members[i].slow_link;
        spans_nodes |= members[i].node != own.node;
    }
    comm->slowdown = slow || (slow_link && spans_nodes) ? 4 : 1;
    free(members);
    return comm;
}

static ncclResult_t planned_failure(void)
{
    last_error = "the double's detail";
    return ncclSystemError;
}

ncclResult_t ncclGetVersion(int *version)
{
    *version = (int)strtol(double_getenv("DOUBLE_NCCL_VERSION", "22809"), NULL, 10);
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    return result == ncclSystemError ? "unhandled system error" : "the double's failure";
}

const char *ncclGetLastError(ncclComm_t comm)
{
    (void)comm;
    return last_error;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId)
{
    static int made;

    if (double_fails("ncclGetUniqueId"))
        return planned_failure();
    *uniqueId = (ncclUniqueId){0};
    (void)snprintf(uniqueId->internal, sizeof(uniqueId->internal), "%.32s.%s.%d.%d",
                   program_invocation_short_name, double_getenv("RANK", "0"), (int)getpid(),
                   made++);
    return ncclSuccess;
}

/* "PROGRAM.RANK" */
static int maker_length(const ncclUniqueId *id)
{
    size_t length = strcspn(id->internal, ".") + 1;

    return (int)(length + strcspn(id->internal + length, "."));
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank)
{
    double_log("ncclCommInitRank %d of %d on %d, id by %.*s", rank, nranks, double_device(),
               maker_length(&commId), commId.internal);
    if (getenv("NCCL_DEBUG"))
        (void)printf("the double's log of rank %d\n", rank);
    if (double_fails("ncclCommInitRank"))
        return planned_failure();
    *comm = join(commId.internal, nranks, rank, 0);
    return ncclSuccess;
}

#ifndef OLD_RELEASE
ncclResult_t ncclCommInitRankScalable(ncclComm_t *newcomm, int nranks, int myrank, int nId,
                                      ncclUniqueId *commIds, ncclConfig_t *config)
{
    unsigned hash = 0;

    if (config || nId < 1 || nId > nranks)
        double_misused("ncclCommInitRankScalable has wrong arguments");
    for (int i = 0; i < nId; i++) {
        double_log("ncclCommInitRankScalable %d of %d, id %d by %.*s", myrank, nranks, i,
                   maker_length(&commIds[i]), commIds[i].internal);
        for (const char *at = commIds[i].internal; *at; at++)
            hash = hash * 31 + (unsigned)*at;
    }
    *newcomm = join(commIds[0].internal, nranks, myrank, hash);
    return ncclSuccess;
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *newcomm,
                           ncclConfig_t *config)
{
    struct member own = {.color = color, .key = key};
    struct member *members = all_gather(comm, &own, sizeof(own));
    int size = 0, rank = 0;
    char name[256];

    if (config || (color < 0 && color != NCCL_SPLIT_NOCOLOR))
        double_misused("ncclCommSplit has wrong arguments");
    for (int i = 0; i < comm->size; i++) {
        size += members[i].color == color;
        rank += members[i].color == color && members[i].key < key;
    }
    free(members);
    (void)snprintf(name, sizeof(name), "%s-%d-%d", comm->name, comm->operations, color);
    *newcomm = color == NCCL_SPLIT_NOCOLOR ? NULL : join(name, size, rank, 0);
    return ncclSuccess;
}
#endif

ncclResult_t ncclCommCount(const ncclComm_t comm, int *count) // NOLINT(misc-misplaced-const)
{
    *count = comm->size;
    return ncclSuccess;
}

ncclResult_t ncclCommUserRank(const ncclComm_t comm, int *rank) // NOLINT(misc-misplaced-const)
{
    *rank = comm->rank;
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    free(comm);
    return ncclSuccess;
}

static void sum(ncclComm_t comm, const unsigned *send, unsigned *receive, size_t count)
{
    unsigned *own = memcpy(need(malloc(count * sizeof(*own))), send, count * sizeof(*own));

    own[count - 1] += double_has_fault("ncclAllReduce", "corrupt");
    unsigned *all = all_gather(comm, own, count * sizeof(*own));
    memset(receive, 0, count * sizeof(*receive));
    for (int rank = 0; rank < comm->size; rank++) {
        for (size_t i = 0; i < count; i++)
            receive[i] += all[(size_t)rank * count + i];
    }
    free(all);
    free(own);
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream)
{
    if (op != ncclSum || stream || (datatype != ncclUint32 && datatype != ncclFloat32))
        double_misused("ncclAllReduce has arguments that the double does not know");
    if (double_device() != comm->device)
        double_misused("the communicator's device is not this thread's");
    if (double_fails("ncclAllReduce"))
        return planned_failure();
    if (datatype == ncclUint32)
        sum(comm, sendbuff, recvbuff, count);
    else
        free(all_gather(comm, &count, sizeof(count)));
    double on_the_bus = 4.0 * (double)count * (comm->size > 1 ? 2 - 2.0 / comm->size : 1);
    (void)double_spend(on_the_bus / bus_gb_per_second / 1e6 * comm->slowdown);
    return ncclSuccess;
}
