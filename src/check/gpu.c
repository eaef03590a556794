#include "check/gpu.h"

#include <string.h>

#include "util/library.h"
#include "util/text.h"

/* NVIDIA's values of cudaMemcpyKind, ncclDataType_t and ncclRedOp_t. */
enum { TO_DEVICE = 1, TO_HOST = 2, TYPE_UINT32 = 3, TYPE_FLOAT32 = 7, OPERATION_SUM = 0 };

enum {
    HOST_BYTES = 16 * MIB,
    /* The best of several trials counts, so that a moment's disturbance accuses nobody. */
    TRIALS = 3,
    REDUCTIONS_A_TRIAL = 3,
};

static void *load_first(const struct strlist *paths, const char *name, const char **path,
                        struct error *err)
{
    struct library library;

    if (library_load_first(paths->items, &library, err) < 0)
        return NULL;
    *path = library.path;
    if (!library.handle)
        error_set(err, STATUS_FAILED,
                  "no %s is found; add its folder to LD_LIBRARY_PATH, or leave the GPUs unchecked "
                  "with --nccl off",
                  paths->count == 1 ? paths->items[0] : name);
    return library.handle;
}

static int load_runtime(struct toolkit *toolkit, const struct strlist *paths, struct error *err)
{
    const char *path;
    void *library = load_first(paths, "libcudart", &path, err);

    if (!library)
        return -1;
    if (cuda_bind_runtime(&toolkit->cuda, library, err) < 0 ||
        !library_find_call(library, "cudaMalloc", &toolkit->allocate) ||
        !library_find_call(library, "cudaMallocHost", &toolkit->allocate_pinned) ||
        !library_find_call(library, "cudaMemset", &toolkit->fill) ||
        !library_find_call(library, "cudaMemcpy", &toolkit->copy) ||
        !library_find_call(library, "cudaEventCreate", &toolkit->create_event) ||
        !library_find_call(library, "cudaEventRecord", &toolkit->record_event) ||
        !library_find_call(library, "cudaEventSynchronize", &toolkit->await_event) ||
        !library_find_call(library, "cudaEventElapsedTime", &toolkit->time_between))
        return fail(err, "%s is not a CUDA runtime; check LD_LIBRARY_PATH", path);
    return 0;
}

static int load_nccl(struct toolkit *toolkit, const struct strlist *paths, struct error *err)
{
    const char *path;
    void *library = load_first(paths, "libnccl.so.2", &path, err);

    if (!library)
        return -1;
    if (nccl_bind(&toolkit->nccl, library, err) < 0 ||
        !library_find_call(library, "ncclAllReduce", &toolkit->all_reduce) ||
        !library_find_call(library, "ncclCommCount", &toolkit->size_of) ||
        !library_find_call(library, "ncclCommUserRank", &toolkit->rank_in) ||
        !library_find_call(library, "ncclCommDestroy", &toolkit->destroy))
        return fail(err, "%s is not an NCCL library; name one with --nccl PATH", path);
    (void)library_find_call(library, "ncclCommSplit", &toolkit->split);
    return 0;
}

int toolkit_load(struct toolkit *toolkit, const struct strlist *nccl_paths,
                 const struct strlist *runtime_paths, struct error *err)
{
    if (load_runtime(toolkit, runtime_paths, err) < 0)
        return -1;
    return load_nccl(toolkit, nccl_paths, err);
}

static int checked(const struct gpu *gpu, const char *call, int result, struct error *err)
{
    if (cuda_check(&gpu->toolkit->cuda, call, result, err) == 0)
        return 0;
    return fail(err, "GPU %d: %s; check nvidia-smi and the kernel log there", gpu->device,
                err->text);
}

int gpu_select(const struct gpu *gpu, struct error *err)
{
    return cuda_select(&gpu->toolkit->cuda, gpu->device, gpu->pci, err);
}

int gpu_prepare(struct gpu *gpu, struct error *err)
{
    const struct toolkit *toolkit = gpu->toolkit;
    void *host = NULL;

    if (gpu_select(gpu, err) < 0 ||
        checked(gpu, "cudaMalloc", toolkit->allocate(&gpu->send, LARGEST_MESSAGE), err) < 0 ||
        checked(gpu, "cudaMalloc", toolkit->allocate(&gpu->receive, LARGEST_MESSAGE), err) < 0 ||
        checked(gpu, "cudaMemset", toolkit->fill(gpu->send, 0, LARGEST_MESSAGE), err) < 0 ||
        checked(gpu, "cudaMallocHost", toolkit->allocate_pinned(&host, HOST_BYTES), err) < 0 ||
        checked(gpu, "cudaEventCreate", toolkit->create_event(&gpu->start), err) < 0 ||
        checked(gpu, "cudaEventCreate", toolkit->create_event(&gpu->stop), err) < 0)
        return -1;
    gpu->host = host;
    return 0;
}

static int start_clock(const struct gpu *gpu, struct error *err)
{
    return checked(gpu, "cudaEventRecord", gpu->toolkit->record_event(gpu->start, NULL), err);
}

/* Waits for the GPU. Keeps the time for one of the operations, if that is the best so far. */
static int stop_clock(const struct gpu *gpu, int operations, struct timing *best, struct error *err)
{
    const struct toolkit *toolkit = gpu->toolkit;
    float milliseconds = 0;

    if (checked(gpu, "cudaEventRecord", toolkit->record_event(gpu->stop, NULL), err) < 0 ||
        checked(gpu, "cudaEventSynchronize", toolkit->await_event(gpu->stop), err) < 0 ||
        checked(gpu, "cudaEventElapsedTime",
                toolkit->time_between(&milliseconds, gpu->start, gpu->stop), err) < 0)
        return -1;
    /* Events resolve about half a microsecond. */
    double seconds = (milliseconds > 5e-4 ? milliseconds : 5e-4) / 1e3 / operations;
    if (best->seconds == 0 || seconds < best->seconds)
        best->seconds = seconds;
    return 0;
}

/* Every word differs from its neighbours, and sums of these wrap in the same way everywhere. */
static unsigned known_value(unsigned weight, size_t index)
{
    return weight * (2 * (unsigned)index + 1);
}

static void write_values(unsigned *words, size_t bytes, unsigned weight)
{
    for (size_t i = 0; i < bytes / sizeof(*words); i++)
        words[i] = known_value(weight, i);
}

static size_t count_wrong_values(const unsigned *words, size_t bytes, unsigned weight)
{
    size_t wrong = 0;

    for (size_t i = 0; i < bytes / sizeof(*words); i++)
        wrong += words[i] != known_value(weight, i);
    return wrong;
}

static int time_copy(const struct gpu *gpu, void *to, const void *from, int direction, int trials,
                     struct timing *timing, struct error *err)
{
    *timing = (struct timing){0};
    for (int trial = 0; trial < trials; trial++) {
        if (start_clock(gpu, err) < 0 ||
            checked(gpu, "cudaMemcpy", gpu->toolkit->copy(to, from, HOST_BYTES, direction), err) <
                0 ||
            stop_clock(gpu, 1, timing, err) < 0)
            return -1;
    }
    timing->speed = HOST_BYTES / timing->seconds / 1e9;
    return 0;
}

int gpu_time_copies(const struct gpu *gpu, int trials, struct timing *up, struct timing *down,
                    struct error *err)
{
    const unsigned weight = 0x9e3779b1;

    write_values(gpu->host, HOST_BYTES, weight);
    if (time_copy(gpu, gpu->receive, gpu->host, TO_DEVICE, trials, up, err) < 0)
        return -1;
    memset(gpu->host, 0, HOST_BYTES);
    if (time_copy(gpu, gpu->host, gpu->receive, TO_HOST, trials, down, err) < 0)
        return -1;
    if (count_wrong_values(gpu->host, HOST_BYTES, weight))
        return fail(err, "GPU %d gives back other data than it was given; tell the admin",
                    gpu->device);
    return 0;
}

static int all_reduce(const struct gpu *gpu, struct ncclComm *comm, size_t bytes, int type,
                      struct error *err)
{
    const struct toolkit *toolkit = gpu->toolkit;
    int result = toolkit->all_reduce(gpu->send, gpu->receive, bytes / sizeof(unsigned), type,
                                     OPERATION_SUM, comm, NULL);

    return nccl_check(&toolkit->nccl, "ncclAllReduce", result, err);
}

static int find_place(const struct toolkit *toolkit, struct ncclComm *comm, int *rank, int *size,
                      struct error *err)
{
    if (nccl_check(&toolkit->nccl, "ncclCommCount", toolkit->size_of(comm, size), err) < 0)
        return -1;
    return nccl_check(&toolkit->nccl, "ncclCommUserRank", toolkit->rank_in(comm, rank), err);
}

int gpu_verify_sums(const struct gpu *gpu, struct ncclComm *comm, struct error *err)
{
    /* NCCL has different protocols for small and large messages. */
    static const size_t sizes[] = {1024, HOST_BYTES / 2};
    const struct toolkit *toolkit = gpu->toolkit;
    size_t wrong = 0;
    int rank, size;

    if (find_place(toolkit, comm, &rank, &size, err) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t bytes = sizes[i];
        write_values(gpu->host, bytes, (unsigned)rank + 1);
        /* All of this is in the default stream, so the last copy waits for the sums. */
        if (checked(gpu, "cudaMemcpy", toolkit->copy(gpu->send, gpu->host, bytes, TO_DEVICE),
                    err) ||
            checked(gpu, "cudaMemset", toolkit->fill(gpu->receive, 0, bytes), err) ||
            all_reduce(gpu, comm, bytes, TYPE_UINT32, err) ||
            checked(gpu, "cudaMemcpy", toolkit->copy(gpu->host, gpu->receive, bytes, TO_HOST), err))
            return -1;
        wrong += count_wrong_values(gpu->host, bytes, (unsigned)(size * (size + 1LL) / 2));
    }
    if (wrong)
        return fail(err, "an all-reduce of %d rank%s gives wrong sums; tell the admin", size,
                    plural(size));
    return 0;
}

int gpu_time_all_reduce(const struct gpu *gpu, struct ncclComm *comm, size_t bytes,
                        struct timing *timing, struct error *err)
{
    int rank, size;

    *timing = (struct timing){0};
    /* The first one connects the ranks, and lines them up. */
    if (find_place(gpu->toolkit, comm, &rank, &size, err) < 0 ||
        all_reduce(gpu, comm, bytes, TYPE_FLOAT32, err) < 0)
        return -1;
    for (int trial = 0; trial < TRIALS; trial++) {
        if (start_clock(gpu, err) < 0)
            return -1;
        for (int i = 0; i < REDUCTIONS_A_TRIAL; i++) {
            if (all_reduce(gpu, comm, bytes, TYPE_FLOAT32, err) < 0)
                return -1;
        }
        if (stop_clock(gpu, REDUCTIONS_A_TRIAL, timing, err) < 0)
            return -1;
    }
    timing->speed =
        (double)bytes / timing->seconds / 1e9 * (size > 1 ? 2.0 * (size - 1) / size : 1);
    return 0;
}
