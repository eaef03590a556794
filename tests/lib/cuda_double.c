/* A test double of libcuda.so.1; see double.h. */
#include <ctype.h>
#include <cuda.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "double.h"

/* Handles differ from indexes, so that one is not taken for the other. */
enum { FIRST_HANDLE = 100, CONTEXTS = 64 };

static _Thread_local int current = -1;
static char contexts[CONTEXTS];
static bool started;

const char *double_getenv(const char *name, const char *usual)
{
    const char *value = getenv(name);

    return value ? value : usual;
}

void double_misused(const char *how)
{
    (void)fprintf(stderr, "the GPU's double is misused: %s\n", how);
    _exit(99);
}

void double_log(const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;

    (void)snprintf(path, sizeof(path), "%s/calls.%s", double_getenv("DOUBLE_FOLDER", "."),
                   double_getenv("RANK", "0"));
    FILE *log = fopen(path, "ae");
    if (!log)
        double_misused("DOUBLE_FOLDER cannot be written");
    va_start(arguments, format);
    (void)vfprintf(log, format, arguments);
    va_end(arguments);
    (void)fputc('\n', log);
    (void)fclose(log);
}

bool double_has_fault(const char *call, const char *fault)
{
    char all[1024], wanted[128];

    (void)snprintf(all, sizeof(all), " %s ", double_getenv("DOUBLE_FAULTS", ""));
    (void)snprintf(wanted, sizeof(wanted), " %s:%s:%s ", double_getenv("RANK", "0"), call, fault);
    return strstr(all, wanted) != NULL;
}

bool double_fails(const char *call)
{
    while (double_has_fault(call, "hang"))
        (void)sleep(60);
    if (double_has_fault(call, "crash"))
        (void)kill(getpid(), SIGKILL);
    return double_has_fault(call, "fail");
}

double double_spend(double milliseconds)
{
    static double clock;

    return clock += milliseconds;
}

bool double_get_pci(char *address, int size, int device)
{
    const char *at = double_getenv("DOUBLE_GPUS", "");

    for (; device > 0 && *at; device--) {
        at += strcspn(at, " ");
        at += strspn(at, " ");
    }
    if (device < 0 || !*at)
        return false;
    (void)snprintf(address, (size_t)size, "%.*s", (int)strcspn(at, " "), at);
    /* As the real one writes it. */
    for (; *address; address++)
        *address = (char)toupper((unsigned char)*address);
    return true;
}

int double_device(void)
{
    return current;
}

bool double_set_device(int device)
{
    char address[32];

    if (!double_get_pci(address, sizeof(address), device))
        return false;
    current = device;
    return true;
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    *pStr = error == CUDA_ERROR_INVALID_DEVICE ? "invalid device ordinal" : "the double's failure";
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned int Flags)
{
    started = Flags == 0 && !double_fails("cuInit");
    return started ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    char address[32];

    if (!started)
        double_misused("cuInit comes first");
    *device = FIRST_HANDLE + ordinal;
    return double_get_pci(address, sizeof(address), ordinal) ? CUDA_SUCCESS
                                                             : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    if (dev < FIRST_HANDLE || dev >= FIRST_HANDLE + CONTEXTS)
        double_misused("that is no device handle");
    *pctx = (CUcontext)&contexts[dev - FIRST_HANDLE];
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
    int device = (int)((char *)ctx - contexts);

    double_log("cuCtxSetCurrent %d", device);
    return double_set_device(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuDeviceGetPCIBusId(char *pciBusId, int len, CUdevice dev)
{
    return double_get_pci(pciBusId, len, dev - FIRST_HANDLE) ? CUDA_SUCCESS
                                                             : CUDA_ERROR_INVALID_DEVICE;
}
