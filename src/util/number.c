#include "util/number.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/text.h"

static const char *skip_spaces(const char *string)
{
    while (isspace((unsigned char)*string))
        string++;
    return string;
}

bool parse_number(const char *string, long min, long max, long *number)
{
    char *end;

    if (!string)
        return false;
    errno = 0;
    *number = strtol(string, &end, 10);
    return !errno && end != string && !*skip_spaces(end) && *number >= min && *number <= max;
}

bool parse_duration(const char *string, int64_t *milliseconds)
{
    const char *start = skip_spaces(string);
    char *end;
    double amount = strtod(start, &end);
    int64_t unit = SECOND;

    if (end == start || end != start + strspn(start, "0123456789."))
        return false;
    const char *rest = skip_spaces(end);
    int letter = tolower((unsigned char)*rest);
    if (letter == 'm' || letter == 'h')
        unit = letter == 'm' ? MINUTE : HOUR;
    if (unit != SECOND || letter == 's')
        rest++;
    amount *= (double)unit;
    if (*skip_spaces(rest) || amount > 1000.0 * HOUR)
        return false;
    /* 0 often means never, so nothing else may become it. */
    *milliseconds = amount > 0 && amount < 1 ? 1 : (int64_t)(amount * 2 + 1) / 2;
    return true;
}

/* Moves *at past a number and the spaces around it. */
static bool take_number(const char **at, long *number)
{
    char *end;

    *at = skip_spaces(*at);
    if (!isdigit((unsigned char)**at))
        return false;
    *number = strtol(*at, &end, 10);
    *at = skip_spaces(end);
    return true;
}

int list_has_number(const char *list, long number)
{
    for (bool has = false;; list++) {
        long first, last;
        if (!take_number(&list, &first))
            return -1;
        last = first;
        if (*list == '-') {
            list++;
            if (!take_number(&list, &last) || last < first)
                return -1;
        }
        has |= number >= first && number <= last;
        if (*list != ',')
            return *list ? -1 : has;
    }
}

struct duration_text format_duration(int64_t milliseconds)
{
    struct duration_text out;
    bool minutes = milliseconds > 0 && milliseconds % MINUTE == 0;

    (void)format_into(out.text, sizeof(out.text), "%.10g%c",
                      (double)milliseconds / (minutes ? MINUTE : SECOND), minutes ? 'm' : 's');
    return out;
}

bool pci_normalize(const char *spelling, char pci[PCI_NAME_MAX])
{
    static const char after[] = {':', ':', '.', '\0'};
    unsigned long parts[COUNT_OF(after)];

    for (size_t i = 0; i < COUNT_OF(after); i++) {
        char *end;
        parts[i] = strtoul(spelling, &end, 16);
        if (end == spelling || *end != after[i])
            return false;
        spelling = end + 1;
    }
    return format_into(pci, PCI_NAME_MAX, "%04lx:%02lx:%02lx.%lx", parts[0], parts[1], parts[2],
                       parts[3]);
}

int random_hex(char *out, size_t size, struct error *err)
{
    unsigned char bytes[64];

    if (getentropy(bytes, sizeof(bytes)) < 0)
        return fail(err, "cannot get random bytes: %s", strerror(errno));
    hex_encode(out, bytes, size / 2);
    return 0;
}
