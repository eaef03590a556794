#include "util/log_base.h"

#include <stdio.h>
#include <unistd.h>

char log_prefix[LOG_PREFIX_MAX];
atomic_int log_fd = STDERR_FILENO;
static char own_host[256];

void log_as(const char *host, long rank)
{
    if (host != own_host)
        (void)snprintf(own_host, sizeof(own_host), "%s", host);
    if (rank < 0)
        (void)snprintf(log_prefix, sizeof(log_prefix), "%s: ", host);
    else
        (void)snprintf(log_prefix, sizeof(log_prefix), "%s rank %ld: ", host, rank);
}

void log_as_host(void)
{
    log_as(own_host, -1);
}

void log_without_memory(const char *printable)
{
    (void)dprintf(log_fd, "rankup: %s%s\n", log_prefix, printable);
}
