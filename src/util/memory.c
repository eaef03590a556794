#include "util/memory.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/error.h"
#include "util/log_base.h"

void out_of_memory(void)
{
    struct error err;

    error_no_memory(&err);
    log_without_memory(err.text);
    _exit(err.status);
}

void *must_have(void *allocation)
{
    if (!allocation)
        out_of_memory();
    return allocation;
}

void must_succeed(int result)
{
    if (result < 0)
        out_of_memory();
}

void *allocate(size_t count, size_t size)
{
    return must_have(calloc(count ? count : 1, size));
}

void replace_string(char **copy, const char *string)
{
    char *old = *copy;

    *copy = string ? must_have(strdup(string)) : NULL;
    free(old);
}

static void *allocate_for_jansson(size_t size)
{
    return must_have(malloc(size));
}

void memory_take_over_jansson(void)
{
    json_set_alloc_funcs(allocate_for_jansson, free);
}
