/*
 * Test doubles for GPU hardware, in the shapes of libcuda, libcudart and libnccl. They are compiled
 * against NVIDIA's real headers, and they end the process on a call that the real ones would not
 * take. The driver's double holds what the three share.
 *
 *   DOUBLE_FOLDER        where the ranks meet, and where calls.RANK lists the calls that matter
 *   DOUBLE_GPUS          the devices' PCI addresses, with spaces between
 *   DOUBLE_NCCL_VERSION  what ncclGetVersion gives
 *   DOUBLE_FAULTS        words RANK:CALL:FAULT. Any call can fail, hang or crash; cudaMemcpy and
 *                        ncclAllReduce can be slow, slow-at-first or corrupt; ncclAllReduce can
 * have a slow-link NCCL_DEBUG           if set, ncclCommInitRank prints a line and does not flush
 * it, as NCCL does
 */
#ifndef RANKUP_TESTS_DOUBLE_H
#define RANKUP_TESTS_DOUBLE_H

#include <stdbool.h>

/* The calling thread's device, or -1. */
int double_device(void);
bool double_set_device(int device);
bool double_get_pci(char *address, int size, int device);
/* The GPU's own clock, in milliseconds, which only its work moves. */
double double_spend(double milliseconds);
bool double_has_fault(const char *call, const char *fault);
/* Hangs or crashes if it is to. */
bool double_fails(const char *call);
void double_log(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *double_getenv(const char *name, const char *usual);
_Noreturn void double_misused(const char *how);

#endif
