/* Selecting a GPU. NVIDIA's calls are declared here, as in nccl.h. */
#ifndef RANKUP_GPU_CUDA_H
#define RANKUP_GPU_CUDA_H

#include <stdbool.h>

#include "util/error.h"

enum { PCI_TEXT_MAX = 32 };

/* A call gives 0 on success. Only one of the two sets is bound. */
struct cuda {
    struct {
        const char *(*error_string)(int result);
        int (*set_device)(int device);
        int (*get_pci)(char *address, int size, int device);
    } runtime;
    struct {
        int (*error_string)(int result, const char **text);
        int (*init)(unsigned flags);
        int (*get_device)(int *handle, int device);
        int (*retain_context)(void **context, int handle);
        int (*set_context)(void *context);
        int (*get_pci)(char *address, int size, int handle);
    } driver;
};

/* library is a handle of dlopen's, or RTLD_DEFAULT. */
int cuda_bind_runtime(struct cuda *cuda, void *library, struct error *err);
/*
 * Binds the runtime that the process has loaded. nvcc links one in that cannot be found by name;
 * then the driver serves, whose current context every runtime in the process follows.
 */
int cuda_bind_loaded(struct cuda *cuda, struct error *err);
/* Gives 0 if the result of a call into the bound library is a success. */
int cuda_check(const struct cuda *cuda, const char *call, int result, struct error *err);
/* Whether both name one PCI device, however their hex digits are padded or cased. */
bool pci_equal(const char *a, const char *b);
/* Makes device the calling thread's, and checks that it is at pci, unless that is empty. */
int cuda_select(const struct cuda *cuda, int device, const char *pci, struct error *err);

#endif
