/* What every unit test needs. */
#ifndef RANKUP_TESTS_UNIT_H
#define RANKUP_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "util/error.h"
#include "util/strlist.h"
#include "util/text.h"

/* cmocka has a fail of its own. */
#undef fail
#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))
#define WORDS(...) ((char *const[]){__VA_ARGS__, NULL})

#define assert_contains(text, part) assert_contains_at((text), (part), __FILE__, __LINE__)

static inline void assert_contains_at(const char *text, const char *part, const char *file,
                                      int line)
{
    if (!text || !strstr(text, part)) {
        print_error("\"%s\" lacks \"%s\"\n", text ? text : "(null)", part);
        _fail(file, line);
    }
}

static inline struct strlist list_of(char *const *words)
{
    struct strlist list = {0};

    strlist_add_all(&list, words);
    return list;
}

/* A seeded generator that is the same everywhere: xorshift. Gives 0 to bound - 1. */
static inline int random_below(uint64_t *seed, int bound)
{
    *seed ^= *seed << 13;
    *seed ^= *seed >> 7;
    *seed ^= *seed << 17;
    return (int)((*seed >> 16) % (uint64_t)bound);
}

#endif
