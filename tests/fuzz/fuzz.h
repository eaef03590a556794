/* What every libFuzzer target needs. */
#ifndef RANKUP_TESTS_FUZZ_H
#define RANKUP_TESTS_FUZZ_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define require(condition) require_at((condition), #condition, __FILE__, __LINE__)

static inline void require_at(int holds, const char *condition, const char *file, int line)
{
    if (!holds) {
        (void)printf("%s:%d: not true: %s\n", file, line, condition);
        (void)fflush(stdout);
        abort();
    }
}

#endif
