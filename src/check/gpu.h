/* The work on a rank's GPUs. These calls may hang, so they are made under bounded_run. */
#ifndef RANKUP_CHECK_GPU_H
#define RANKUP_CHECK_GPU_H

#include <stddef.h>

#include "gpu/cuda.h"
#include "gpu/nccl.h"
#include "util/strlist.h"

enum { MIB = 1 << 20, LARGEST_MESSAGE = 128 * MIB };

/* What the check needs of NVIDIA's libraries, beyond what librankup does. */
struct toolkit {
    struct cuda cuda;
    int (*allocate)(void **memory, size_t size);
    int (*allocate_pinned)(void **memory, size_t size);
    int (*fill)(void *memory, int byte, size_t size);
    int (*copy)(void *to, const void *from, size_t size, int direction);
    int (*create_event)(void **event);
    int (*record_event)(void *event, void *stream);
    int (*await_event)(void *event);
    int (*time_between)(float *milliseconds, void *start, void *stop);

    struct nccl nccl;
    int (*all_reduce)(const void *send, void *receive, size_t count, int type, int operation,
                      struct ncclComm *comm, void *stream);
    int (*size_of)(struct ncclComm *comm, int *size);
    int (*rank_in)(struct ncclComm *comm, int *rank);
    int (*destroy)(struct ncclComm *comm);
    /* NULL before NCCL 2.18. */
    int (*split)(struct ncclComm *comm, int color, int key, struct ncclComm **part, void *config);
};

/* A GPU with its buffers, which last until the process ends. */
struct gpu {
    const struct toolkit *toolkit;
    int device;
    const char *pci;
    void *send;
    void *receive;
    unsigned *host;
    void *start;
    void *stop;
};

struct timing {
    double seconds;
    double speed; /* GB/s; for an all-reduce, the bus bandwidth that nccl-tests shows */
};

/* Each list has the libraries to try, best first. */
int toolkit_load(struct toolkit *toolkit, const struct strlist *nccl_paths,
                 const struct strlist *runtime_paths, struct error *err);

/* For a gpu whose first three members are set. */
int gpu_prepare(struct gpu *gpu, struct error *err);
/* The others need the GPU to be the calling thread's. */
int gpu_select(const struct gpu *gpu, struct error *err);
/* The best of that many trials. Also checks that the data come back unchanged. */
int gpu_time_copies(const struct gpu *gpu, int trials, struct timing *up, struct timing *down,
                    struct error *err);
/* These two are collective. */
int gpu_verify_sums(const struct gpu *gpu, struct ncclComm *comm, struct error *err);
int gpu_time_all_reduce(const struct gpu *gpu, struct ncclComm *comm, size_t bytes,
                        struct timing *timing, struct error *err);

#endif
