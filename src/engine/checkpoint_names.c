#include "engine/checkpoint_names.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

#include "util/strlist.h"
#include "util/text.h"

static bool matches_any(const char *name, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (fnmatch(patterns[i], name, FNM_CASEFOLD) == 0)
            return true;
    }
    return false;
}

/* word is a run of letters in a name. "temp" may be a temperature, and "part" a shard. */
static bool marks_temporary(const char *word, size_t length, char before)
{
    static const char *const anywhere[] = {"tmp*",       "*tmp",       "tempstate",
                                           "incomplete", "unfinished", "inprogress"};
    static const char *const at_the_end[] = {"temp", "partial", "writing", "saving"};
    static const char *const extensions[] = {"part", "new", "lock", "swp"};
    const char *rest = word + length;
    bool has_number = isdigit((unsigned char)rest[strspn(rest, "-_=")]);
    char copy[NAME_MAX + 1];

    (void)format_into(copy, sizeof(copy), "%.*s", (int)length, word);
    return matches_any(copy, anywhere, COUNT_OF(anywhere)) ||
           ((!*rest || *rest == '.' || before == '.') &&
            matches_any(copy, at_the_end, COUNT_OF(at_the_end))) ||
           (before == '.' && !*rest && matches_any(copy, extensions, COUNT_OF(extensions))) ||
           (!before && !has_number && strcasecmp(copy, "temp") == 0);
}

/* A folder above the checkpoint may well be a run that somebody has called tmp_test. */
static int count_marks(const char *name, bool is_above)
{
    /* A numbered checkpoint with a pid after its extension, or a pattern that asks for such. */
    static const char *const suffixed[] = {"*[0-9*].pt.[0-9*]*", "*[0-9*].pth.[0-9*]*",
                                           "*[0-9*].ckpt.[0-9*]*", "*[0-9*].safetensors.[0-9*]*"};
    int count = ends_with(name, "~") + matches_any(name, suffixed, COUNT_OF(suffixed));

    for (const char *at = name; *at;) {
        size_t length = 0;
        while (isalpha((unsigned char)at[length]))
            length++;
        if (length && at > name)
            count += marks_temporary(at, length, at[-1]);
        else if (length && (!is_above || starts_with(name, "tmp-checkpoint")))
            count += marks_temporary(at, length, '\0');
        at += length ? length : 1;
    }
    return count;
}

/* The parts of a path, the last first. */
static void split_path(const char *path, struct strlist *parts)
{
    for (const char *end = path + strlen(path), *at = end; at > path; end = --at) {
        while (at > path && at[-1] != '/')
            at--;
        if (at < end)
            strlist_add(parts, "%.*s", (int)(end - at), at);
        if (at == path)
            break;
    }
}

bool name_is_temporary(const char *path, const char *pattern)
{
    struct strlist names = {0}, patterns = {0};
    bool is = false;

    split_path(path, &names);
    split_path(pattern, &patterns);
    for (size_t i = 0; i < names.count && i < patterns.count; i++)
        is |= strpbrk(patterns.items[i], "*?[") &&
              count_marks(names.items[i], i > 0) > count_marks(patterns.items[i], i > 0);
    strlist_free(&names);
    strlist_free(&patterns);
    return is;
}

static bool holds(const char *name, const char *before, const char *pattern, size_t length)
{
    char wider[PATH_MAX];

    return format_into(wider, sizeof(wider), "%s%.*s*", before, (int)length, pattern) &&
           fnmatch(wider, name, 0) == 0;
}

enum name_kind name_classify(const char *name, const char *pattern)
{
    static const char *const anonymous[] = {"tmp?*", ".tmp*", "temp[._-]*", ".temp*"};
    const char *dot = strrchr(pattern, '.');
    size_t length = strlen(pattern), stem = dot && dot > pattern ? (size_t)(dot - pattern) : length;
    bool is_marked = count_marks(name, false) > count_marks(pattern, false);

    if (fnmatch(pattern, name, FNM_PERIOD) == 0 && !is_marked)
        return NAME_MATCH;
    if (name_is_log(name) || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return NAME_UNRELATED;
    /* ckpt.tmp and tmp-ckpt.pt; .ckpt.pt.a8x3; ckpt.pt.4711 */
    if ((is_marked && holds(name, "*", pattern, stem)) || holds(name, ".", pattern, length) ||
        holds(name, "", pattern, length))
        return NAME_TWIN;
    return matches_any(name, anonymous, COUNT_OF(anonymous)) ? NAME_ANONYMOUS : NAME_UNRELATED;
}

bool name_is_log(const char *name)
{
    static const char *const logs[] = {
        "*.log",         "*.log.*",    "*.out",   "*.err",   "log",       "log[._-]*",
        "*[._-]log.txt", "logs.txt",   "*.lock",  "lock",    "*.csv",     "*.jsonl",
        "*.wandb",       "*tfevents*", "stdout*", "stderr*", "output.txt"};

    return matches_any(name, logs, COUNT_OF(logs));
}
