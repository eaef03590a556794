/* A test double of libcudart, with host memory for the GPU's; see double.h. */
#include <cuda_runtime_api.h>
#include <stdlib.h>
#include <string.h>

#include "double.h"

enum { BLOCKS_MAX = 64, FIRST_COPIES = 40 };

static const double copy_gb_per_second = 25;

static struct block {
    const char *start;
    size_t size;
    int device;
} blocks[BLOCKS_MAX];
static int block_count;
static int copies;

struct CUevent_st {
    double time;
};

static void need_device(void)
{
    if (double_device() < 0)
        double_misused("this thread has not selected a device");
}

/* Whether the range lies in memory of the calling thread's device. */
static bool is_on_device(const void *memory, size_t size)
{
    for (int i = 0; i < block_count; i++) {
        const struct block *block = &blocks[i];
        if ((const char *)memory >= block->start &&
            (const char *)memory + size <= block->start + block->size)
            return block->device == double_device();
    }
    return false;
}

const char *cudaGetErrorString(cudaError_t error)
{
    if (error == cudaErrorMemoryAllocation)
        return "out of memory";
    return error == cudaErrorInvalidDevice ? "invalid device ordinal" : "the double's failure";
}

cudaError_t cudaSetDevice(int device)
{
    double_log("cudaSetDevice %d", device);
    if (double_fails("cudaSetDevice"))
        return cudaErrorUnknown;
    return double_set_device(device) ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaDeviceGetPCIBusId(char *pciBusId, int len, int device)
{
    double_log("cudaDeviceGetPCIBusId %d", device);
    return double_get_pci(pciBusId, len, device) ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaMalloc(void **devPtr, size_t size)
{
    need_device();
    if (double_fails("cudaMalloc") || block_count == BLOCKS_MAX || !(*devPtr = calloc(1, size)))
        return cudaErrorMemoryAllocation;
    blocks[block_count++] = (struct block){*devPtr, size, double_device()};
    return cudaSuccess;
}

cudaError_t cudaFree(void *devPtr)
{
    return is_on_device(devPtr, 1) ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaMallocHost(void **ptr, size_t size)
{
    return (*ptr = malloc(size)) ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaMemset(void *devPtr, int value, size_t count)
{
    if (!is_on_device(devPtr, count))
        double_misused("cudaMemset is not given the device's memory");
    /* Pages that are never written cost nothing. */
    if (value || *(const char *)devPtr)
        memset(devPtr, value, count);
    return cudaSuccess;
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind)
{
    if (is_on_device(dst, count) != (kind == cudaMemcpyHostToDevice) ||
        is_on_device(src, count) != (kind == cudaMemcpyDeviceToHost))
        double_misused("cudaMemcpy's kind does not fit its memory");
    if (double_fails("cudaMemcpy"))
        return cudaErrorUnknown;
    memcpy(dst, src, count);
    if (kind == cudaMemcpyHostToDevice && double_has_fault("cudaMemcpy", "corrupt"))
        ((char *)dst)[count - 1] ^= 1;
    bool slow = double_has_fault("cudaMemcpy", "slow") ||
                (double_has_fault("cudaMemcpy", "slow-at-first") && copies++ < FIRST_COPIES);
    (void)double_spend((double)count / copy_gb_per_second / 1e6 * (slow ? 2 : 1));
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
    need_device();
    return (*event = calloc(1, sizeof(**event))) ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    need_device();
    event->time = double_spend(0);
    return stream ? cudaErrorInvalidValue : cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    return event ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
    *ms = (float)(end->time - start->time);
    return cudaSuccess;
}
