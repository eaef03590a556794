#include "gpu/cuda.h"

#include <string.h>

#include "util/library.h"
#include "util/number.h"

int cuda_bind_runtime(struct cuda *cuda, void *library, struct error *err)
{
    *cuda = (struct cuda){0};
    if (!library_find_call(library, "cudaGetErrorString", &cuda->runtime.error_string) ||
        !library_find_call(library, "cudaSetDevice", &cuda->runtime.set_device) ||
        !library_find_call(library, "cudaDeviceGetPCIBusId", &cuda->runtime.get_pci))
        return fail(err, "it lacks the CUDA runtime's functions");
    return 0;
}

static int bind_driver(struct cuda *cuda, struct error *err)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);

    *cuda = (struct cuda){0};
    if (!library)
        return fail(err, "cannot load NVIDIA's driver: %s; run on a node that has a GPU",
                    dlerror());
    if (!library_find_call(library, "cuGetErrorString", &cuda->driver.error_string) ||
        !library_find_call(library, "cuInit", &cuda->driver.init) ||
        !library_find_call(library, "cuDeviceGet", &cuda->driver.get_device) ||
        !library_find_call(library, "cuDevicePrimaryCtxRetain", &cuda->driver.retain_context) ||
        !library_find_call(library, "cuCtxSetCurrent", &cuda->driver.set_context) ||
        !library_find_call(library, "cuDeviceGetPCIBusId", &cuda->driver.get_pci))
        return fail(err, "libcuda.so.1 lacks the driver's functions; check LD_LIBRARY_PATH");
    return 0;
}

int cuda_bind_loaded(struct cuda *cuda, struct error *err)
{
    static const char *const names[] = {"libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0"};

    if (cuda_bind_runtime(cuda, RTLD_DEFAULT, err) == 0)
        return 0;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        void *library = dlopen(names[i], RTLD_LAZY | RTLD_NOLOAD);
        if (library && cuda_bind_runtime(cuda, library, err) == 0)
            return 0;
    }
    return bind_driver(cuda, err);
}

int cuda_check(const struct cuda *cuda, const char *call, int result, struct error *err)
{
    const char *text = NULL;

    if (result == 0)
        return 0;
    if (cuda->runtime.error_string)
        text = cuda->runtime.error_string(result);
    else
        (void)cuda->driver.error_string(result, &text);
    return fail(err, "%s failed: %s", call, text ? text : "unknown error");
}

static int select_by_runtime(const struct cuda *cuda, int device, char *pci, struct error *err)
{
    if (cuda_check(cuda, "cudaSetDevice", cuda->runtime.set_device(device), err) < 0)
        return -1;
    return cuda_check(cuda, "cudaDeviceGetPCIBusId",
                      cuda->runtime.get_pci(pci, PCI_TEXT_MAX - 1, device), err);
}

/* As with cudaSetDevice, the primary context is kept until the process ends. */
static int select_by_driver(const struct cuda *cuda, int device, char *pci, struct error *err)
{
    void *context = NULL;
    int handle = 0;

    if (cuda_check(cuda, "cuInit", cuda->driver.init(0), err) < 0 ||
        cuda_check(cuda, "cuDeviceGet", cuda->driver.get_device(&handle, device), err) < 0 ||
        cuda_check(cuda, "cuDevicePrimaryCtxRetain", cuda->driver.retain_context(&context, handle),
                   err) < 0 ||
        cuda_check(cuda, "cuCtxSetCurrent", cuda->driver.set_context(context), err) < 0)
        return -1;
    return cuda_check(cuda, "cuDeviceGetPCIBusId",
                      cuda->driver.get_pci(pci, PCI_TEXT_MAX - 1, handle), err);
}

bool pci_equal(const char *a, const char *b)
{
    char one[PCI_NAME_MAX], other[PCI_NAME_MAX];

    return pci_normalize(a, one) && pci_normalize(b, other) && strcmp(one, other) == 0;
}

int cuda_select(const struct cuda *cuda, int device, const char *pci, struct error *err)
{
    char found[PCI_TEXT_MAX] = "";
    int result = cuda->runtime.set_device ? select_by_runtime(cuda, device, found, err)
                                          : select_by_driver(cuda, device, found, err);

    if (result < 0)
        return fail(err, "cannot use GPU %d: %s; check nvidia-smi there", device, err->text);
    if (pci[0] && !pci_equal(pci, found))
        return fail(err,
                    "GPU %d is at %s, but rankup planned the one at %s; leave CUDA_VISIBLE_DEVICES "
                    "and CUDA_DEVICE_ORDER as rankup sets them",
                    device, found, pci);
    return 0;
}
