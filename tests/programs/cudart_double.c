/*
 * A test double for GPU hardware, in the shape of libcudart. Device 0 is at the address that ends
 * CUDA_VISIBLE_DEVICES, after an @; without one, the call never returns.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int cudaDeviceGetPCIBusId(char *address, int size, int device);

int cudaDeviceGetPCIBusId(char *address, int size, int device)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    const char *at = visible ? strchr(visible, '@') : NULL;

    if (!at)
        return (int)sleep(60) + 1;
    return device != 0 || snprintf(address, (size_t)size, "%s", at + 1) >= size;
}
