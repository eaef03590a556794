#include "util/compare.h"

#include <ctype.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

size_t edit_distance(const char *a, const char *b)
{
    size_t row[EDIT_LENGTH_MAX + 1];
    size_t length = strlen(b);

    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t best = diagonal + (*a != b[j - 1]);
            diagonal = row[j];
            best = diagonal + 1 < best ? diagonal + 1 : best;
            row[j] = row[j - 1] + 1 < best ? row[j - 1] + 1 : best;
        }
    }
    return row[length];
}

int choice_position(const char *choices, const char *value)
{
    value += strspn(value, " \t");
    size_t length = strcspn(value, " \t\r");
    if (value[length + strspn(value + length, " \t\r")])
        return -1;
    for (int position = 0; *choices; position++) {
        size_t choice_length = strcspn(choices, "|");
        if (choice_length == length && strncasecmp(choices, value, length) == 0)
            return position;
        choices += choice_length + (choices[choice_length] == '|');
    }
    return -1;
}

struct span {
    const char *at, *end;
};

static bool is_at_digit(struct span span)
{
    return span.at < span.end && isdigit((unsigned char)*span.at);
}

/* Takes one byte of a run without digits. A tilde sorts first, then the run's end, then letters. */
static int take_weight(struct span *span)
{
    if (span->at == span->end || is_at_digit(*span))
        return 0;
    unsigned char byte = (unsigned char)*span->at++;
    return byte == '~' ? -1 : isalpha(byte) ? byte : byte + UCHAR_MAX + 1;
}

/* Takes a run of digits, and gives it without its leading zeros. */
static struct span take_number(struct span *span)
{
    while (is_at_digit(*span) && *span->at == '0')
        span->at++;
    const char *start = span->at;
    while (is_at_digit(*span))
        span->at++;
    return (struct span){start, span->at};
}

static int compare_numbers(struct span a, struct span b)
{
    if (a.end - a.at != b.end - b.at)
        return a.end - a.at < b.end - b.at ? -1 : 1;
    return memcmp(a.at, b.at, (size_t)(a.end - a.at));
}

static int compare_runs(struct span a, struct span b)
{
    int order = 0;

    while (!order && (a.at < a.end || b.at < b.end)) {
        int weight = take_weight(&a);
        order = weight - take_weight(&b);
        if (!order && !weight)
            order = compare_numbers(take_number(&a), take_number(&b));
    }
    return order;
}

/* Without extensions such as .pt or .tar.gz, each of which starts with a letter or a tilde. */
static struct span stem_of(const char *name)
{
    const char *end = name + strlen(name);

    for (const char *at = end; at-- > name;) {
        if (*at == '.' && at + 1 < end && !isdigit((unsigned char)at[1]))
            end = at;
        else if (!isalnum((unsigned char)*at) && *at != '~')
            break;
    }
    return (struct span){name, end};
}

int version_compare(const char *a, const char *b)
{
    int order = (b[0] == '.') - (a[0] == '.');

    order = order ? order : compare_runs(stem_of(a), stem_of(b));
    order = order ? order
                  : compare_runs((struct span){a, a + strlen(a)}, (struct span){b, b + strlen(b)});
    return order ? order : strcmp(a, b);
}
