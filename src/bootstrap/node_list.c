#include "bootstrap/node_list.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { DIGITS_MAX = 18 };

/* Replaces each name with those that end in each number of the list at *at, which is passed. */
static bool multiply(struct strlist *names, const char **at)
{
    struct strlist numbers = {0}, longer = {0};
    bool is_sound = true;

    do {
        const char *first = *at + 1;
        char *end;
        int width = (int)strspn(first, "0123456789");
        long long low = strtoll(first, &end, 10), high = low;
        if (*end == '-' && isdigit((unsigned char)end[1]))
            high = strtoll(end + 1, &end, 10);
        is_sound = width > 0 && width <= DIGITS_MAX && high >= low && high < LLONG_MAX &&
                   high - low < NODE_LIST_MAX &&
                   (numbers.count + (size_t)(high - low) + 1) * names->count <= NODE_LIST_MAX;
        for (; is_sound && low <= high; low++)
            strlist_add(&numbers, "%0*lld", width, low);
        *at = end;
    } while (is_sound && **at == ',');
    for (size_t i = 0; i < names->count * numbers.count; i++)
        strlist_add(&longer, "%s%s", names->items[i / numbers.count],
                    numbers.items[i % numbers.count]);
    strlist_free(&numbers);
    strlist_free(names);
    *names = longer;
    return is_sound && *(*at)++ == ']';
}

static void append(struct strlist *names, const char *text, size_t length)
{
    struct strlist longer = {0};

    for (size_t i = 0; i < names->count; i++)
        strlist_add(&longer, "%s%.*s", names->items[i], (int)length, text);
    strlist_free(names);
    *names = longer;
}

bool node_list_expand(const char *list, struct strlist *names)
{
    bool is_sound = list && *list;

    while (is_sound && *list) {
        struct strlist some = {0};
        strlist_add(&some, "%s", "");
        while (is_sound && *list && *list != ',') {
            size_t length = strcspn(list, ",[");
            append(&some, list, length);
            list += length;
            is_sound = *list != '[' || multiply(&some, &list);
        }
        is_sound = is_sound && some.count && some.items[0][0] &&
                   names->count + some.count <= NODE_LIST_MAX;
        if (is_sound) {
            strlist_add_all(names, some.items);
            list += *list == ',';
        }
        strlist_free(&some);
    }
    return is_sound;
}
